"""How the new build stands to the old one in one aspect."""

SAME, BETTER, WORSE, CHANGED, UNKNOWN = "same", "better", "worse", "changed", "unknown"
