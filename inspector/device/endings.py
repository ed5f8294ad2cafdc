"""The three ways in which the runtime fails, in the same words on every device."""

from __future__ import annotations

from inspector.device.errors import RunError, how_it_ended, last_words


def hung(timeout: float, log: str) -> RunError:
    message = f"The runtime did not finish in {timeout:g} s. If it is only slow, raise the timeout."
    return RunError("hang", message, log)


def crashed(status: int, log: str) -> RunError:
    """`status` is negative for a signal."""
    return RunError("crash", f"The runtime crashed ({how_it_ended(status)}).{last_words(log)}", log)


def refused(message: str, log: str) -> RunError:
    """`message` is what the bindings raised, which they do not also log."""
    said = f" {message}" if message else ""
    return RunError("run error", f"The runtime refused the program:{said}{last_words(log)}", log + message)
