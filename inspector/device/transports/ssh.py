"""A Linux machine, through the user's own `ssh` and its configuration."""

from __future__ import annotations

import shlex
import shutil

from inspector.device.transports.remote import RemoteMachine


class Ssh(RemoteMachine):
    def __init__(self, destination: str, port: str | None, folder: str | None = None) -> None:
        super().__init__(folder or ".cache")
        self.name = f"ssh://{destination}{f':{port}' if port else ''}"
        self._port = ["-p", port] if port else []
        self._destination = destination.replace("[", "").replace("]", "")
        login = shlex.join(["ssh", *self._port, self._destination])
        self.remedy = f"Check that `{login}` logs in without asking anything, and try again."

    def missing_tools(self) -> list[str]:
        return [] if shutil.which("ssh") else ["ssh: apt install openssh-client"]

    def shell(self, script: str) -> list[str]:
        # Nobody could answer a prompt. In batch mode, ssh refuses a host whose key it would ask about.
        options = ["-T", "-o", "BatchMode=yes", "-o", "RemoteCommand=none", *self._port]
        return ["ssh", *options, "--", self._destination, shlex.join(["sh", "-c", script])]
