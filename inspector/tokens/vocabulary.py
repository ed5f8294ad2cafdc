"""The text of tokens."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from inspector.errors import InspectorError
from inspector.formats.source import Source
from inspector.tokens.result import TokenComparison


def open_tokenizer(given: Any) -> Any:
    """`given` has a `decode` method, or is a `tokenizer.json`, its folder, or a name on Hugging Face."""
    tokenizer = _loaded(given) if isinstance(given, str | os.PathLike) else _compiled(given)
    if not hasattr(tokenizer, "decode"):
        raise InspectorError(f"A {type(given).__name__} is no tokenizer. Pass one, its folder or its name.")
    return tokenizer


def found_tokenizer(source: Source) -> Any:
    """`None` if it cannot be read. Nobody asked for this file, so the tokens then stay numbers."""
    from tokenizers import Tokenizer

    try:
        return _compiled(Tokenizer.from_str(str(source.data, "utf-8-sig")))
    except Exception:  # The library raises plain exceptions.
        return None


def _compiled(tokenizer: Any) -> Any:
    """From version 1 of `tokenizers`, only a compiled tokenizer decodes."""
    return (
        tokenizer.compile() if _is_of_tokenizers(tokenizer) and hasattr(tokenizer, "compile") else tokenizer
    )


def _is_of_tokenizers(tokenizer: Any) -> bool:
    return type(tokenizer).__module__.startswith("tokenizers")


def _loaded(given: str | os.PathLike[str]) -> Any:
    from tokenizers import Tokenizer

    path = Path(given).expanduser()
    try:
        if path.exists():
            return _compiled(Tokenizer.from_file(str(path / "tokenizer.json" if path.is_dir() else path)))
        return _compiled(Tokenizer.from_pretrained(str(given)))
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
    options = {"skip_special_tokens": False} if _is_of_tokenizers(tokenizer) else {}
    return str(tokenizer.decode(tokens, **options))
