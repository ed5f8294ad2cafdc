"""The browser's code: our modules, and plotly.js from the installed package."""

from __future__ import annotations

import gzip
import hashlib
import importlib.util
import re
from functools import cache
from pathlib import Path

import jinja2

from inspector_widgets.payload import pack

_BROWSER = Path(__file__).parent / "browser"


@cache
def packed_code() -> bytes:
    modules = {path.name: path.read_text("utf-8") for path in sorted(_BROWSER.glob("*.js"))}
    style = "\n".join(path.read_text("utf-8") for path in sorted(_BROWSER.glob("styles/*.css")))
    return pack({"modules": modules, "style": style})


@cache
def packed_plotly() -> bytes:
    # Found by path: importing plotly costs more than writing a small report.
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("The explorer needs plotly. Run `pip install plotly`.")
    script = Path(spec.origin).parent / "package_data" / "plotly.min.js"
    return gzip.compress(script.read_bytes(), compresslevel=6, mtime=0)


def code_version() -> str:
    """Tells apart the explorers of two installations in one browser page."""
    return hashlib.sha256(packed_code()).hexdigest()[:12]


def host_script(name: str) -> str:
    """A host and the loader as one module, since neither host can resolve a relative import."""
    loader = (_BROWSER / "hosts" / "loader.js").read_text("utf-8")
    host = (_BROWSER / "hosts" / f"{name}.js").read_text("utf-8")
    return loader + re.sub(r'^import .* from "\./loader\.js";$', "", host, flags=re.MULTILINE)


@cache
def template(name: str) -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.get_template(name)
