"""The one exception that users need to catch."""


class InspectorError(Exception):
    """Input that cannot be used. The message names the file, the cause and the remedy."""
