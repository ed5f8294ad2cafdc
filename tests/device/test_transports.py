"""The runner behind qemu, a real sshd and a real adbd, when things go wrong."""

import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from torch import nn

import inspector
from inspector.api.load import files_of
from inspector.cli.commands.device import device as device_command
from inspector.device.choose import chosen_device
from inspector.device.errors import DeviceError, RunError
from inspector.device.runner import toolchain
from inspector.device.session import DeviceSession
from inspector.device.transports.remote import KEPT_PROGRAMS
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.etdump import read_dump
from inspector.formats.source import open_source
from tests.support.devices import name_of, required, wait_until
from tests.support.lowering import lower_model

pytestmark = pytest.mark.devices
SLOW_RUN = [CapturedRun("forward", (torch.ones(1, 1, 1, 1),))]
QUICK_RUN = [CapturedRun("forward", (torch.ones(1, 256),))]


class Slow(nn.Module):
    """The portable convolution needs minutes for this."""

    def forward(self, x):
        x = x + 1
        return torch.conv2d(x.expand(1, 32, 256, 256), x.expand(32, 32, 64, 64))


@functools.cache
def slow():
    return lower_model(Slow(), SLOW_RUN[0].inputs).lowered


@functools.cache
def quick():
    torch.manual_seed(0)
    return lower_model(nn.Linear(256, 256), QUICK_RUN[0].inputs)


@pytest.fixture(params=["qemu:cortex-a76", "ssh", "adb"])
def name(request):
    return name_of(request)


@pytest.fixture(params=["ssh", "adb"])
def served(request):
    return request.getfixturevalue(f"{request.param}_device")


def runners_of(session, name):
    """The ids of the runner processes of this session. Every test device is on this machine."""
    own = os.fsencode(name.partition("?folder=")[2] or session.files.program)
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            words = path.read_bytes().split(b"\0")
            places = [*words, os.fsencode(path.with_name("cwd").readlink())]
            if b"--library-path" in words and any(each.startswith(own) for each in places):
                found.append(int(path.parent.name))
    return found


def cpu_ticks(process):
    return int(Path(f"/proc/{process}/stat").read_text().split()[13])


@contextlib.contextmanager
def tracing_slowly(name):
    """Gives the session, its runner's process id and the trace's future, once the convolution has begun."""
    with (
        DeviceSession(chosen_device(None, 60, name), slow().program) as session,
        ThreadPoolExecutor() as pool,
    ):
        traced = pool.submit(session.trace, SLOW_RUN)
        buffers = session.files.program.parent
        wait_until(lambda: any(each.stat().st_size > 2.5e7 for each in buffers.glob("*/run.bin")), 120)
        yield session, runners_of(session, name)[0], traced


def test_a_hang_ends_the_runner_and_leaves_the_dump_so_far(name):
    with DeviceSession(chosen_device(None, 3, name), slow().program) as session:
        with pytest.raises(RunError, match="did not finish in 3 s") as caught:
            session.trace(SLOW_RUN)
        assert caught.value.kind == "hang" and runners_of(session, name) == []
        assert read_dump(open_source(session.partial_trace.dump)).runs[0].debug_event_count


def test_a_crash_is_named_and_leaves_the_dump_so_far(name):
    with tracing_slowly(name) as (session, runner, traced):
        # After a fifth of a second of computing, it has left the tracer.
        start = cpu_ticks(runner)
        wait_until(lambda: cpu_ticks(runner) > start + 20)
        os.kill(runner, signal.SIGABRT)
        with pytest.raises(RunError, match="SIGABRT") as caught:
            traced.result()
        assert caught.value.kind == "crash"
        assert read_dump(open_source(session.partial_trace.dump)).runs[0].debug_event_count


def test_a_runner_that_is_told_to_end_is_no_crash():
    required("qemu-aarch64")
    with tracing_slowly("qemu:cortex-a76") as (_, runner, traced):
        os.kill(runner, signal.SIGTERM)
        with pytest.raises(DeviceError, match="stopped the runner"):
            traced.result()


@pytest.mark.parametrize(
    ("backend", "name", "changed", "error", "message"),
    [
        ("portable", b"aten::addmm", b"mine::addmm", DeviceError, "no kernel for mine::addmm"),
        ("portable", b"aten::addmm", b"aten::addxx", RunError, "aten::addxx"),
        ("xnnpack", b"XnnpackBackend", b"AnotherBackend", DeviceError, r"no AnotherBackend.*runner=PATH"),
    ],
)
def test_what_only_an_app_would_link_is_no_fault_of_the_program(backend, name, changed, error, message):
    required("qemu-aarch64")
    program = bytes(lower_model(quick().model, QUICK_RUN[0].inputs, backend).lowered.program)
    session = DeviceSession(chosen_device(device="qemu:cortex-a53"), program.replace(name, changed))
    with session, pytest.raises(error, match=message):
        session.run(QUICK_RUN)


def test_the_minimizer_finds_a_fault_that_only_the_device_has():
    """From the Cortex-A76 on, XNNPACK flushes the small results of a float16 softmax to zero."""
    required("qemu-aarch64")
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.ReLU(), nn.Softmax(-1)), torch.randn(1, 32000).half()
    found = inspector.minimize(model, (x,), partitioner="xnnpack", device="qemu:cortex-a76")
    assert list(found.culprits.op) == ["aten.softmax"]
    assert inspector.minimize(model, (x,), partitioner="xnnpack", device="qemu:cortex-a53").verdict == "match"


def test_a_connection_that_is_cut_is_no_verdict_and_ends_the_runner(served):
    with tracing_slowly(served.name) as (session, _, traced):
        os.kill(served.latest_client(), signal.SIGKILL)
        with pytest.raises(DeviceError, match=r"connection was lost\. Check that"):
            traced.result()
        wait_until(lambda: not runners_of(session, served.name), 10)


def test_a_connection_that_goes_silent_is_no_hang(served, monkeypatch):
    monkeypatch.setattr("inspector.device.transports.command.GRACE_SECONDS", 0.5)
    device = chosen_device(None, 1, served.name)
    with DeviceSession(device, quick().lowered.program, is_stateless=True) as session:
        session.run(QUICK_RUN)
        os.kill(served.latest_client(), signal.SIGSTOP)
        with pytest.raises(DeviceError, match="stopped answering"):
            session.run(QUICK_RUN)
        assert len(session.run(QUICK_RUN)) == 1


@pytest.fixture
def interruptible():
    """A shell starts its background jobs with SIGINT ignored, and Python then leaves it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_an_interrupt_ends_the_runner(name, interruptible):
    with (
        DeviceSession(chosen_device(None, 60, name), slow().program) as session,
        ThreadPoolExecutor() as pool,
    ):
        started = functools.partial(wait_until, lambda: runners_of(session, name))
        pool.submit(lambda: started() and os.kill(os.getpid(), signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            session.run(SLOW_RUN)
        wait_until(lambda: not runners_of(session, name), 10)


def stored_on(served):
    files = (each for each in served.folder.rglob("*") if each.is_file())
    return {each.relative_to(served.folder).parts[1:]: each.stat().st_ino for each in files}


def test_a_second_capture_sends_no_file_and_leaves_none(served, tmp_path):
    folder = quick().write(tmp_path / "model")
    first = inspector.capture(folder, QUICK_RUN[0].inputs, device=served.name)
    before = stored_on(served)
    second = inspector.capture(folder, (torch.randn(1, 256),), device=served.name)
    assert stored_on(served) == before and {parts[0] for parts in before} == {"programs", "runners"}
    assert first.diff().verdict == second.diff().verdict == "match"
    ran_on = files_of(second).captured.ran_on
    assert (ran_on.device, ran_on.warmup) == (served.address, 1) and ran_on.peak_bytes > 1e6


def test_only_recent_programs_stay_on_the_device(served):
    device = chosen_device(device=served.name)
    for padding in range(KEPT_PROGRAMS + 2):
        with DeviceSession(device, bytes(quick().lowered.program) + bytes(padding)) as session:
            session.run(QUICK_RUN)
    sizes = sorted(each.stat().st_size for each in (served.folder / "etinspect" / "programs").iterdir())
    assert len(sizes) == KEPT_PROGRAMS and sizes[-1] == len(quick().lowered.program) + padding


def test_a_full_device_is_said_to_be_full_and_keeps_no_part_of_a_file(served, tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path]).returncode:
        pytest.skip("a small file system cannot be mounted here")
    try:
        session = DeviceSession(chosen_device(device=f"{served.address}?folder={tmp_path}"), slow().program)
        with pytest.raises(DeviceError, match=r"it is full\. Make room"):
            session.run(SLOW_RUN)
        assert not any(each.is_file() for each in tmp_path.rglob("*"))
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_host_with_an_unknown_key_is_refused_and_gives_no_verdict(ssh_device, command, tmp_path):
    bundle = inspector.bundle(nn.ReLU(), torch.ones(2), out=tmp_path / "relu.bpte")
    refused = command("verify", bundle, "--device", "ssh://stranger")
    assert (refused.exit_code, refused.stdout) == (2, "") and "Host key verification failed" in refused.stderr
    assert command("verify", bundle, "--device", ssh_device.name).exit_code == 0


def test_an_absent_android_device_is_named(adb_device):
    with pytest.raises(DeviceError, match=r"(?s)adb devices.*'other' not found"):
        chosen_device(device="adb:other").start()


def test_a_sweep_connects_once_and_traces_its_worst_sample_there(ssh_device, tmp_path):
    folder, samples = quick().write(tmp_path), torch.randn(12, 256).split(1)
    inspector.sweep(folder, samples[:1], device=ssh_device.name)
    before = len(ssh_device.clients.read_text().split())
    sweep = inspector.sweep(folder, samples, device=ssh_device.name)
    assert sweep.complete and sweep.table.device.max() < 1e-5
    assert len(ssh_device.clients.read_text().split()) - before == 3
    assert files_of(sweep.worst()).captured.ran_on.device == ssh_device.address


def test_an_emulated_capture_has_no_timings_and_stores_repeated_bytes_once(tmp_path, capsys):
    required("qemu-aarch64")
    inputs = [(torch.randn(1, 256),) for _ in range(8)]
    run = inspector.capture(quick().model, inputs, device="qemu:cortex-a76", out=tmp_path)
    assert "no timings" in capsys.readouterr().err and not (tmp_path / "timing.etdp").exists()
    ran_on = files_of(run).captured.ran_on
    assert ran_on.is_emulated and ran_on.architecture == "aarch64" and "asimdhp" in ran_on.features
    # Each run logs the transposed weight.
    assert 256 * 256 * 4 < (tmp_path / "run.bin").stat().st_size < 2 * 256 * 256 * 4
    diff = run.diff()
    assert diff.verdict == "match" and "Not covered" not in diff.summary


@pytest.mark.parametrize(("used", "name"), [(100, "run.bin.gz"), (20000, "run.bin")])
def test_a_large_buffer_is_compressed_where_it_is_mostly_zeros(monkeypatch, tmp_path, used, name):
    required("qemu-aarch64")
    monkeypatch.setattr("inspector.capturing.packing.LEAST_BYTES", 1000)
    x = torch.randn(20000) * (torch.arange(20000) < used)
    inspector.capture(nn.Tanh(), x, device="qemu:cortex-a53", out=tmp_path)
    assert [each.name for each in tmp_path.glob("run.bin*")] == [name]
    assert inspector.load(tmp_path).diff().verdict == "match"


def test_the_command_describes_the_device():
    required("qemu-aarch64")
    described = CliRunner().invoke(device_command, ["qemu:cortex-a53"]).stdout
    assert "is ready" in described and "aarch64 asimd\n" in described and "emulator" in described


def test_zig_builds_a_runner_where_there_is_no_cross_compiler(monkeypatch, tmp_path):
    pytest.importorskip("ziglang")
    required("qemu-aarch64")
    monkeypatch.setattr(toolchain, "_gcc", lambda architecture: None)
    assert "ziglang" in toolchain.compiler_for("aarch64")
    run = inspector.capture(
        quick().model, QUICK_RUN[0].inputs, partitioner="xnnpack", device="qemu:cortex-a76"
    )
    assert run.diff().verdict == "match"


def test_a_runner_that_cmake_built_is_sent_and_its_missing_backend_is_a_run_error(ssh_device, tmp_path):
    import executorch

    cmake = shutil.which("cmake", path=Path(sys.executable).parent) or pytest.skip("pip install cmake")
    source = CliRunner().invoke(device_command, ["--runner-source"]).stdout.strip()
    package = Path(next(iter(executorch.__path__)), "share", "cmake")
    options = [f"-Dexecutorch_DIR={package}", "-DETINSPECT_LIBRARIES=executorch::kernels_optimized"]
    subprocess.run([cmake, "-S", source, "-B", tmp_path, *options], check=True)
    subprocess.run([cmake, "--build", tmp_path], check=True)
    name, x = f"{ssh_device.name}&runner={tmp_path / 'etinspect_runner'}", QUICK_RUN[0].inputs
    assert inspector.capture(quick().model, x, device=name).diff().verdict == "match"
    with pytest.raises(RunError, match="XnnpackBackend"):
        inspector.capture(quick().model, x, partitioner="xnnpack", device=name)
