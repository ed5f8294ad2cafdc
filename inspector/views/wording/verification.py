"""The test cases of a bundle."""

TEMPLATES = {
    "in_case": "Case {case} of {method}: {reason:.}",
    "case_differs": "The outputs differ from the expected ones",
    "case_of_other_shape": "The outputs differ from the expected ones in number or shape",
    "case_below_atol": "Many outputs are off by a notable share of themselves, and pass only because they "
    "are small beside atol={atol:g}. Give an {--atol|atol=} that fits their size",
    "case_expects_nothing": "The case has no expected outputs",
    "case_never_ran": "The runner failed on every case, and its output shows no sign of the runtime, so the "
    "program may never have run. Check the command. {text}",
    "case_needs_state": "This case builds on the buffers of the cases before it, and a runner starts each "
    "call afresh. Run it with {--device|device=}",
    "case_within_steps": "The output is quantized, and within {steps} steps of the expected one, with no "
    "bias",
    "case_biased": "The output is quantized, and off by few steps, but they all lean one way. Rounding does "
    "not",
    "case_too_close": "The output is quantized, and off by up to {steps:#step} ({error:~} in all). In a deep "
    "model rounding can do that. Add the ETRecord, which allows an exact replay, or give a tolerance",
    "case_of_unknown_scale": "The output looks quantized, and near the expected one, but the program does "
    "not tell its scale. Add the ETRecord, or give a tolerance",
    "case_after_quantized": "The output is off by {error:~}. The backend rounds quantized tensors in its own "
    "way, which can do that. Add the ETRecord, which allows an exact replay, or give a tolerance",
    "case_is_as_replayed": "The output differs from PyTorch's only as the backend's integer arithmetic does",
    "case_differs_from_replay": "The output differs by more than the backend's integer arithmetic explains",
}
