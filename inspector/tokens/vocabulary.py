"""The text of tokens."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from inspector.errors import InspectorError
from inspector.tokens.result import TokenComparison


def open_tokenizer(given: Any) -> Any:
    """`given` has a `decode` method, or is a `tokenizer.json`, its folder, or a name on Hugging Face."""
    if not isinstance(given, str | os.PathLike):
        if not hasattr(given, "decode"):
            raise InspectorError(
                f"A {type(given).__name__} is no tokenizer. Pass one, its folder or its name."
            )
        return given
    from tokenizers import Tokenizer

    path = Path(given).expanduser()
    try:
        if path.exists():
            return Tokenizer.from_file(str(path / "tokenizer.json" if path.is_dir() else path))
        return Tokenizer.from_pretrained(str(given))
    except Exception as error:  # The library raises plain exceptions.
        raise InspectorError(
            f"The tokenizer {given} cannot be loaded: {str(error).strip().partition(chr(10))[0]}. Pass a "
            "tokenizer.json, the folder that holds one, or a model's name on Hugging Face."
        ) from None


def texts_for(comparison: TokenComparison, tokenizer: Any) -> dict[int, str]:
    given = (token for run in comparison.given.values() for _, token in run)
    best = (token for row in comparison.rows for token, _ in (*row.device_best, *row.reference_best))
    original = (row.float_token for row in comparison.rows if row.float_token is not None)
    return {token: text for token in {*given, *best, *original} if (text := _text(tokenizer, token))}


def _text(tokenizer: Any, token: int) -> str:
    """Decoded alone, a token can lose the space before it. So it is decoded after a copy of itself."""
    alone, twice = (_decoded(tokenizer, [token] * count) for count in (1, 2))
    return twice[len(alone) :] if twice.startswith(alone) else alone


def _decoded(tokenizer: Any, tokens: Iterable[int]) -> str:
    keeps_special = type(tokenizer).__module__.startswith("tokenizers")
    return str(
        tokenizer.decode(tokens, skip_special_tokens=False) if keeps_special else tokenizer.decode(tokens)
    )
