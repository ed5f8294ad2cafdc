"""A machine that files must be sent to. They are kept in one folder there, each under its hash."""

from __future__ import annotations

import functools
import hashlib
import io
import re
import tarfile
import uuid
from collections.abc import Sequence
from pathlib import Path
from shlex import quote

from inspector.device.errors import DeviceError
from inspector.device.transports.command import PATIENCE_SECONDS, ShellCommand, last_lines
from inspector.device.transports.interface import Platform, Transport
from inspector.formats.captured_runs import digest
from inspector.formats.source import open_source
from inspector.progress import with_progress

KEPT_PROGRAMS, KEPT_RUNNERS = 6, 2
_MEGABYTE = 10**6
_NOT_FOUND = 127
_ANSWER = re.compile(r"^etinspect-(\w+)=(.*?)\r?$", re.MULTILINE)
_DESCRIBE = (
    'echo; machine=$(uname -m) && echo "etinspect-architecture=$machine" && '
    'echo "etinspect-glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null)" && '
    'echo "etinspect-emulator=$( (getprop ro.kernel.qemu; getprop ro.boot.qemu) 2>/dev/null | grep 1)"'
)


class RemoteMachine(Transport):
    """`parent` holds our folder. A relative one is in the folder where a shell starts."""

    def __init__(self, parent: str) -> None:
        self._folder = f"{parent if parent.startswith('/') else './' + parent}/etinspect"

    def platform(self) -> Platform:
        answers = dict(self._answers(_DESCRIBE))
        return Platform(answers["architecture"], bool(answers["glibc"]), bool(answers["emulator"]))

    def placed(self, runner: Sequence[Path], files: Sequence[Path]) -> tuple[str, list[str]]:
        runner_hash = hashlib.sha256(repr([(each.name, _hash_of(each)) for each in runner]).encode())
        runner_name = f"runners/{runner_hash.hexdigest()}"
        names = [f"programs/{_hash_of(each)}" for each in files]
        missing = self._missing([runner_name, *names])
        if runner_name in missing:
            unpack = 'mkdir "$draft.d" && tar -xf "$draft" -C "$draft.d"'
            # Another job may have sent the same runner in the meantime.
            move = f'{{ [ -e {runner_name} ] || mv "$draft.d" {runner_name}; }}'
            self._send("the runner", _archive(runner), f"{unpack} && {move}")
        for name, path in dict(zip(names, files, strict=True)).items():
            if name in missing:
                self._send(path.name, open_source(path).data, f'mv "$draft" {name}')
        return f"{self._folder}/{runner_name}", [f"../../{name}" for name in names]

    def _missing(self, names: Sequence[str]) -> set[str]:
        """Also marks the others as recent, and removes the oldest files to leave room for what is missing."""
        folder = quote(self._folder)
        script = [
            f"umask 077; mkdir -p {folder}/runners {folder}/programs && cd {folder} || exit; echo",
            # The place of the first file to remove, in a list that begins with the newest.
            f"runners={KEPT_RUNNERS + 1} programs={KEPT_PROGRAMS + 1}",
            f'for name in {" ".join(dict.fromkeys(names))}; do if [ -e "$name" ]; then touch "$name"; else '
            'echo "etinspect-missing=$name"; case $name in runners/*) runners=$((runners - 1));; '
            "*) programs=$((programs - 1));; esac; fi; done",
            *(
                f'ls -t {kind} | tail -n +${kind} | while read -r old; do rm -rf "{kind}/$old"; done'
                for kind in ("runners", "programs")
            ),
        ]
        return {name for _, name in self._answers("; ".join(script))}

    def _send(self, label: str, content: memoryview, then: str) -> None:
        """`then` is shell text that moves the file `$draft` into place."""
        script = (
            f"umask 077; cd {quote(self._folder)} || exit; draft=draft-{uuid.uuid4().hex}; "
            'trap \'rm -rf "$draft" "$draft.d"\' EXIT; trap "exit 1" HUP PIPE TERM; '
            # A connection that is cut looks like the end of the file, so the size is checked.
            f'cat >"$draft" && size=$(wc -c <"$draft") && [ $size -eq {len(content)} ] && {then}'
        )
        starts = range(0, len(content), _MEGABYTE)
        with ShellCommand(self, script) as command, command.within(PATIENCE_SECONDS):
            for start in with_progress(starts, f"Sending {label} to {self.name} (MB)"):
                if not command.write(content[start : start + _MEGABYTE]):
                    break
            self._require_success(command, f"take {label} ({len(content) / _MEGABYTE:,.1f} MB)")

    def _answers(self, script: str) -> list[tuple[str, str]]:
        with ShellCommand(self, script) as command, command.within(PATIENCE_SECONDS):
            said = command.output.read().decode("utf-8", "replace")
            self._require_success(command, "be prepared")
        return _ANSWER.findall(said)

    def _require_success(self, command: ShellCommand, action: str) -> None:
        ending = command.ending()
        if not ending.status:
            return
        elsewhere = f"name another folder, as in {self.name}?folder=PATH"
        if re.search("No space left|quota exceeded", ending.log):
            reason = f"it is full. Make room for {self._folder}, or {elsewhere}"
        elif ending.status == _NOT_FOUND:
            reason = "it lacks a standard tool. Install the one that is named below"
        else:
            reason = f"{self._folder} cannot be written. Check its rights, or {elsewhere}"
        raise DeviceError(f"{self.name} cannot {action}: {reason}.", original=last_lines(ending.log))


def _hash_of(path: Path) -> str:
    status = path.stat()
    return _hash_of_version(path, status.st_ino, status.st_size, status.st_ctime_ns)


@functools.lru_cache(maxsize=256)
def _hash_of_version(path: Path, *version: int) -> str:
    return digest(open_source(path).data)


def _archive(paths: Sequence[Path]) -> memoryview:
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path in paths:
            member = tarfile.TarInfo(path.name)
            member.size, member.mode = path.stat().st_size, 0o700
            with path.open("rb") as file:
                archive.addfile(member, file)
    return content.getbuffer()
