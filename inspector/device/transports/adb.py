"""An Android device, through the user's own `adb`."""

from __future__ import annotations

import shutil

from inspector.device.transports.remote import RemoteMachine


class Adb(RemoteMachine):
    remedy = "Check that `adb devices` lists it as 'device', and try again. Of several, name one: adb:SERIAL."

    def __init__(self, serial: str | None, folder: str | None = None) -> None:
        super().__init__(folder or "/data/local/tmp")
        self.name = f"adb:{serial}" if serial else "adb"
        self._selection = ["-s", serial] if serial else []

    def missing_tools(self) -> list[str]:
        return [] if shutil.which("adb") else ["adb: apt install adb, or Android's platform tools"]

    def shell(self, script: str) -> list[str]:
        # Without a terminal, `shell` passes bytes unchanged and keeps stderr apart. `exec-out` mixes the two.
        return ["adb", *self._selection, "shell", "-T", script]
