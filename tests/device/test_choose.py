"""The names of devices, and the messages for what is missing to use one."""

import pickle

import pytest

from inspector.device.choose import chosen_device
from inspector.device.errors import DeviceError
from inspector.device.runner import toolchain


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ssh://pi", ["--", "pi"]),
        ("ssh://Ann@Board.local:2222", ["-p", "2222", "--", "Ann@Board.local"]),
        ("ssh://[::1]:22/", ["-p", "22", "--", "::1"]),
        ("adb", ["adb", "shell", "-T"]),
        ("adb:192.0.2.1:5555?folder=/tmp", ["adb", "-s", "192.0.2.1:5555", "shell", "-T"]),
    ],
)
def test_a_name_becomes_the_tool_s_arguments_in_any_process(name, words):
    device = pickle.loads(pickle.dumps(chosen_device(device=name)))
    assert device.transport.shell("true")[-1 - len(words) : -1] == words


@pytest.mark.parametrize(
    "name",
    [
        "",
        "qemu",
        "phone",
        "ssh://",
        "ssh://-v",
        "ssh://a b",
        "ssh://a/b",
        "adb:",
        "adb:-d",
        "adb?x=1",
        "adb?runner",
    ],
)
def test_other_names_are_refused_with_the_right_forms(name):
    with pytest.raises(DeviceError, match=r"is not (a|an option of a) device\. Write"):
        chosen_device(device=name)


def test_a_runner_and_a_device_exclude_each_other():
    with pytest.raises(DeviceError, match="Keep one"):
        chosen_device("true", device="adb")


@pytest.mark.parametrize(
    ("name", "installs"),
    [
        ("qemu:cortex-a76", ["apt install qemu-user", "pip install ziglang", "libstdc++6-arm64-cross"]),
        ("ssh://board", ["apt install openssh-client"]),
        ("adb", ["apt install adb"]),
    ],
)
def test_all_missing_tools_are_named_at_once(command, monkeypatch, tmp_path, name, installs):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(toolchain, "find_spec", lambda name: None)
    monkeypatch.setattr(toolchain, "system_libraries", lambda architecture: [])
    result = command("demo", "--device", name, "--out", tmp_path)
    assert result.exit_code == 2 and all(each in result.stderr for each in installs)
