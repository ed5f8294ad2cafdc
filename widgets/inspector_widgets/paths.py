"""Shortens the paths of source files as far as they can still be told apart."""

from __future__ import annotations

from collections.abc import Iterable


def short_names(files: Iterable[str]) -> dict[str, str]:
    parts = {file: file.replace("\\", "/").split("/") for file in files}

    def shortest(own: list[str]) -> str:
        others = [each for each in parts.values() if each != own]
        count = next(n for n in range(1, len(own) + 2) if all(each[-n:] != own[-n:] for each in others))
        return "/".join(own[-count:])

    return {file: shortest(own) for file, own in parts.items()}
