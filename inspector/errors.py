"""The one exception that users need to catch."""

from inspector.findings import Finding
from inspector.views.wording import Wording


class InspectorError(Exception):
    """Input that cannot be used. The message names the file, the cause and the remedy."""

    def __init__(self, message: str | Finding = "", *more: object) -> None:
        super().__init__(Wording().sentence(message) if isinstance(message, Finding) else message, *more)


def summary(error: BaseException) -> str:
    """A pass manager wraps the error that says what went wrong."""
    text = f"{type(error).__name__}: {str(error).strip()[:1200]}"
    return f"{text}\nCaused by {summary(error.__cause__)}" if error.__cause__ else text
