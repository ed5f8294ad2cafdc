"""The installed Firefox, driven through WebDriver BiDi. Playwright cannot drive an ESR release."""

import contextlib
import itertools
import json
import re
import shutil
import subprocess

import websocket

from tests.support.browser import PATIENCE_MS


@contextlib.contextmanager
def opened_in_firefox(path, profile):
    """Yields a function that evaluates JavaScript in the page, and awaits the result."""
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    assert executable, "Install Firefox, such as Debian's firefox-esr."
    profile.mkdir()
    arguments = [executable, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            socket = websocket.create_connection(
                f"{address}/session", PATIENCE_MS / 1000, suppress_origin=True
            )
            numbers = itertools.count()

            def call(method, **params):
                socket.send(json.dumps({"id": next(numbers), "method": method, "params": params}))
                answer = json.loads(socket.recv())
                assert answer["type"] == "success", answer
                return answer["result"]

            def evaluate(script):
                done = call("script.evaluate", expression=script, target={"context": tab}, awaitPromise=True)
                assert done["type"] == "success", done
                return done["result"].get("value")

            call("session.new", capabilities={})
            tab = call("browsingContext.create", type="tab")["context"]
            call("browsingContext.navigate", context=tab, url=path.as_uri(), wait="complete")
            yield evaluate
        finally:
            process.terminate()
