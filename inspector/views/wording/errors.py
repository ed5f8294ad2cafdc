"""What every error and every remedy is made of."""

TEMPLATES = {
    "message": "{text}",
    "original_error": "The original message: {text}",
    "step_failed": "{step} failed with {text}",
    "runtime_said": "{text}",
    "at_line": "the line is {line}",
    "remedy_worked": "this was tried on a copy, and it worked",
}
