"""A real JupyterLab on the loopback interface, with settings of its own."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import PATIENCE_MS

_SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}
_OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--expose-app-in-browser",
    "--LabApp.extension_manager=readonly",
]


@contextlib.contextmanager
def jupyter_lab(folder, command=("-m", "jupyterlab"), option_prefix=""):
    """Runs `python COMMAND OPTIONS` in a folder, and yields the server's own description of itself."""
    home = folder / ".jupyter"
    for plugin, values in _SETTINGS.items():
        path = home / "lab/user-settings/@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    names = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    environment = os.environ | dict.fromkeys(names, str(home))
    log = home / "log"
    with log.open("w") as output:
        arguments = [sys.executable, *command, *(option_prefix + option for option in _OPTIONS)]
        server = subprocess.Popen(arguments, cwd=folder, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + PATIENCE_MS / 1000
        # The server logs that it runs before it has written its description.
        while not (description := "".join(map(Path.read_text, home.glob("jpserver-*.json")))).endswith("}"):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield json.loads(description)
    finally:
        server.terminate()
        server.wait(60)


def open_notebook(browser, server, name, width=1440, route="lab/tree"):
    page = browser.new_page(viewport={"width": width, "height": 1200})
    page.set_default_timeout(PATIENCE_MS)
    page.goto(f"{server['url']}{route}/{name}?reset&token={server['token']}")
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    return page


def command(page, name, **arguments):
    page.evaluate(
        "async ([name, given]) => void await jupyterapp.commands.execute(name, given)", [name, arguments]
    )


def run_all(page, explorers):
    command(page, "notebook:run-all-cells")
    expect(page.locator(".etx")).to_have_count(explorers)


def in_kernel(page, code):
    """Runs code in the notebook's kernel, and returns what it printed."""
    return page.evaluate(
        """async code => {
            const {kernel} = jupyterapp.shell.currentWidget.sessionContext.session;
            const running = kernel.requestExecute({code});
            let text = "";
            running.onIOPub = ({content}) => { text += content.text ?? content.evalue ?? ""; };
            await running.done;
            return text.trim();
        }""",
        code,
    )
