"""The one exception that users need to catch."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

from inspector.findings import FINDING_COLUMNS, Finding, Message, Quoted, Severity, remark
from inspector.views.wording import Wording

if TYPE_CHECKING:
    import pandas as pd


class InspectorError(Exception):
    """Input that cannot be used, or a model that does not export, lower, load or run.

    It is made from findings, or from one message that names the file, the cause and the remedy.
    `original` is the text of the library that failed, which is shown below our own.
    """

    def __init__(self, *said: str | Finding, original: str = "") -> None:
        super().__init__()
        self.restate(*said, original=original)

    def restate(self, *said: str | Finding, original: str = "") -> None:
        """Replaces what the error says, for a caller that knows more than the code that raised it."""
        self.found = tuple(
            Finding("message", (("text", Message(each)),), Severity.FAULT) if isinstance(each, str) else each
            for each in said
        )
        self.original = original
        self.args = (self.in_words(Wording()),)

    @property
    def findings(self) -> pd.DataFrame:
        """The same table as the `findings` of every result."""
        import pandas as pd

        return pd.DataFrame(map(Wording("python").fields, self.found), columns=list(FINDING_COLUMNS))

    def in_words(self, wording: Wording) -> str:
        lines = [wording.with_code(each) for each in self.found]
        if self.original:
            text = Quoted("\n" + textwrap.indent(self.original, "  "))
            lines.append(wording.clause(remark("original_error", text=text)).replace(": \n", ":\n", 1))
        return "\n".join(lines)

    def __reduce__(self) -> tuple[Any, ...]:
        # Errors cross to other processes, and a subclass's constructor does not take `args`.
        return type(self).__new__, (type(self),), {**vars(self), "args": self.args}


def summary(error: BaseException) -> str:
    """The error and its causes. A pass manager wraps the error that says what went wrong."""
    text = f"{type(error).__name__}: {str(error).strip()[:1200]}"
    return f"{text}\nCaused by {summary(error.__cause__)}" if error.__cause__ else text
