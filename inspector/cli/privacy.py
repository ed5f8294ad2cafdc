"""`--no-tensors` and `--no-source`, which hold for a command's errors as they do for its result."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from inspector.errors import InspectorError, summary
from inspector.views.wording import HIDDEN, Wording

# A word with a folder separator, or with the suffix of a file that a command reads or writes.
_PATH = re.compile(
    r"(?<![^\s'\"(=])(?:[^\s'\"(=]*[/\\]\S*[^\s.,:;'\")]"
    r"|[^\s'\"(=.][^\s'\"(=]*\.(?:py|b?pte|ptd|pt2?|etrecord|etdp|etdump|bin|np[yz]|zip|json|log)\b)"
)
_MAX_LISTED_FILES = 2000


def error_text(error: InspectorError, arguments: Sequence[str]) -> str:
    """The error's message, without what the flags among the command's `arguments` leave out."""
    values, source = "--no-tensors" not in arguments, "--no-source" not in arguments
    text = error.in_words(Wording("terminal", values, source))
    if error.__cause__ and not (values and source):
        # A plain message may quote the error of another library, which can hold anything.
        for quote in filter(None, (summary(error.__cause__), str(error.__cause__).strip())):
            text = text.replace(quote, HIDDEN)
    return text if source else _without_paths(text, arguments)


def may_show_tracebacks(arguments: Sequence[str]) -> bool:
    return not {"--no-tensors", "--no-source"}.intersection(arguments)


def _without_paths(text: str, arguments: Sequence[str]) -> str:
    """A plain message does not mark its paths, and a path may hold spaces, so the known ones go first."""
    for path in sorted(set(_named_paths(arguments)), key=len, reverse=True):
        text = re.sub(rf"(?<![\w-]){re.escape(path)}(?![\w-])", HIDDEN, text)
    return _PATH.sub(HIDDEN, text)


def _named_paths(arguments: Sequence[str]) -> Iterator[str]:
    """The paths among the arguments, and those of the files in the folders among them."""
    for part in {each for argument in arguments for each in (argument, *re.split("[=,]", argument))}:
        # `os.path` answers False for a name that is too long to be a file's, where `Path` raises.
        if part.strip("./") and (os.path.exists(part) or _PATH.search(part)):  # noqa: PTH110
            yield from (part, str(Path(part)), os.path.abspath(part))  # noqa: PTH100
        if os.path.isdir(part):  # noqa: PTH112
            yield from map(str, islice(Path(part).rglob("*"), _MAX_LISTED_FILES))
