"""A real sshd and a real adbd for the tests marked `devices`. scripts/device_tools.sh gets both."""

import contextlib
import getpass
import os
import shlex
import shutil
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

TOOLS = Path(os.environ.get("ETINSPECT_TEST_TOOLS") or Path(__file__).parents[2] / ".device-tools")
RUNNER_DEVICES = ("qemu:cortex-a53", "qemu:cortex-a76", "ssh", "adb")
# Both are inside the test's own network namespace.
ADBD_PORT, ADB_SERVER_PORT = 5600, 5601


@dataclass
class Served:
    """`folder` is the device's storage. `clients` lists the process id of each ssh or adb that ran."""

    address: str
    folder: Path
    clients: Path

    @property
    def name(self):
        return f"{self.address}?folder={self.folder}"

    def latest_client(self):
        return int(self.clients.read_text().split()[-1])


def name_of(request):
    """The `device=` for a test whose parameter is "host" or one of `RUNNER_DEVICES`."""
    if request.param in ("ssh", "adb"):
        return request.getfixturevalue(f"{request.param}_device").name
    if request.param != "host":
        required("qemu-aarch64")
    return request.param


def required(tool):
    return shutil.which(tool) or pytest.skip(f"{tool} is missing: run scripts/device_tools.sh")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} is still false"
        time.sleep(0.05)
    return result


@contextlib.contextmanager
def _running(words, log, **options):
    with log.open("ab") as file:
        process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def _served(address, root, tool, words):
    """Puts a `tool` first on PATH that runs `words`, so that the user's own configuration is never read."""
    (root / "bin").mkdir()
    # Every name that reaches a shell on the device must stay text.
    (folder := root / "the device's $HOME; `true`").mkdir()
    wrapper, clients = root / "bin" / tool, root / "clients"
    wrapper.write_text(f'#!/bin/sh\necho $$ >>{shlex.quote(str(clients))}\nexec {shlex.join(words)} "$@"\n')
    wrapper.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(root / "bin"), prepend=os.pathsep)
        yield Served(address, folder, clients)


def _libraries(*subfolder):
    return str(next((TOOLS / "usr/lib").glob("*-linux-gnu")).joinpath(*subfolder))


@pytest.fixture(scope="session")
def ssh_device(tmp_path_factory):
    sshd, ssh, root = required(TOOLS / "usr/sbin/sshd"), required("ssh"), tmp_path_factory.mktemp("ssh")
    for key in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (root / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {root}/host_key\nAuthorizedKeysFile {root}/user_key.pub\n"
        "AuthenticationMethods publickey\nStrictModes no\nUsePAM no\nPidFile none\nDisableForwarding yes\n"
        # An empty home, so that no login script of the user's runs.
        f"SetEnv HOME={root}\n"
    )
    (root / "known_hosts").write_text(f"[127.0.0.1]:{port} {(root / 'host_key.pub').read_text()}")
    (root / "config").write_text(
        "Host stranger\n  HostKeyAlias stranger\n"
        f"Host *\n  HostName 127.0.0.1\n  Port {port}\n  IdentityFile {root}/user_key\n  IdentitiesOnly yes\n"
        f"  IdentityAgent none\n  UserKnownHostsFile {root}/known_hosts\n  KexAlgorithms curve25519-sha256\n"
    )
    if os.getuid() == 0:
        # As root, sshd drops its rights inside this folder, which only its package would make.
        Path("/run/sshd").mkdir(exist_ok=True)
    log, environment = root / "sshd.log", {"LD_LIBRARY_PATH": _libraries()}
    with _running([str(sshd), "-D", "-e", "-f", root / "sshd_config"], log, env=environment) as server:
        wait_until(lambda: server.poll() is not None or "listening" in log.read_text())
        assert server.poll() is None, log.read_text()
        address = f"ssh://{getpass.getuser()}@board:{port}"
        with _served(address, root, "ssh", [ssh, "-F", str(root / "config")]) as served:
            yield served


@pytest.fixture(scope="session")
def adb_device(tmp_path_factory):
    """adbd gives a shell to anyone who connects, so it only ever runs where nobody else can reach it."""
    adbd, adb = required(TOOLS / "usr/lib/android-sdk/platform-tools/adbd"), required("adb")
    if subprocess.run([required("unshare"), "--net", required("ip"), "link", "set", "lo", "up"]).returncode:
        pytest.skip("adbd needs a network namespace of its own, and none can be made here")
    root = tmp_path_factory.mktemp("adb")
    confinement, log = root / "confinement.so", root / "adb.log"
    source = Path(__file__).with_name("loopback_only.c")
    subprocess.run([required("cc"), "-shared", "-fPIC", source, "-o", confinement], check=True)
    with contextlib.ExitStack() as stack:
        script = "ip link set lo up && echo isolated && exec sleep infinity"
        holder = stack.enter_context(_running(["unshare", "--net", "sh", "-c", script], log))
        wait_until(lambda: "isolated" in log.read_text())
        assert Path(f"/proc/{holder.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink()
        inside = [
            "nsenter",
            f"--net=/proc/{holder.pid}/ns/net",
            "env",
            "-i",
            "PATH=/usr/bin:/bin",
            f"HOME={root}",
        ]
        server = [
            f"LD_PRELOAD={confinement}",
            f"LD_LIBRARY_PATH={_libraries('android')}",
            f"ADBD_PORT={ADBD_PORT}",
        ]
        stack.enter_context(_running([*inside, *server, str(adbd)], log, cwd=root))
        client = [*inside, "ADB_MDNS=0", "ADB_EMU=0", "ADB_USB=0", adb, "-P", str(ADB_SERVER_PORT)]
        stack.enter_context(_running([*client, "server", "nodaemon"], log))
        sockets = Path(f"/proc/{holder.pid}/net/tcp")
        wait_until(
            lambda: all(
                f"0100007F:{port:04X}" in sockets.read_text() for port in (ADBD_PORT, ADB_SERVER_PORT)
            )
        )
        serial = f"127.0.0.1:{ADBD_PORT}"
        for words in (["connect", serial], ["-s", serial, "wait-for-device"]):
            subprocess.run([*client, *words], check=True, capture_output=True, timeout=30)
        yield stack.enter_context(_served(f"adb:{serial}", root, "adb", client))
