"""The diff's verdict, its culprits, and what it could not check."""

TEMPLATES = {
    "all_agree": "The device agrees with the graph, within rounding, on all {count:#tensor}",
    "agrees": "The device agrees with the graph, within rounding, on {count:#tensor}",
    "wrong_node": "The device diverges at {place}",
    "wrong_partition": "The device diverges in a partition of {count} nodes that {backend} runs",
    "wrong_partition_in": "The device diverges in a partition of {count} nodes that {backend} runs, in the "
    "module {module}",
    "wrong_output": "The device's output {output} differs from the graph's",
    "and_more_places": "{first}, and at {count:#more place}",
    "swapped_outputs": "Output {output} holds the values of output {other}: the two are swapped",
    "agrees_but": "{first}. {warnings:.}",
    "output_overwritten": "The program's output {output} differs from what its instruction logged: its "
    "memory was overwritten later",
    "memory_overwritten": "{writer}, at instruction {instruction}, overwrites {victim}, which is still "
    "needed. The memory plan gives both the same bytes",
    "result_of": "the result of {place}",
    "stale_weight": "The program holds other values for {names} than the record. One of the two files may "
    "be stale: write both from one export",
    "stale_unused_weight": "The program holds other values for {names} than the record, though these inputs "
    "do not show it. One of the two files may be stale: write both from one export",
    "nearer_with_program_constants": "The error is as small as rounding noise, but with the program's own "
    "weights it falls to {error:~}",
    "constants_not_compared": "The program's copy of {names} was not compared with the record's, since we "
    "do not know the form in which the backend stores it",
    "buffer_in_text_mode": "The debug buffer {buffer} was copied in text mode: a carriage return stands "
    "before each line feed. Copy it again as binary, as `adb pull` does",
    "buffer_changed": "The debug buffer {buffer} is not the one that capture wrote. Copy it again",
    "output_copies_differ": "The debug buffer {buffer} is damaged: its two copies of output {output} "
    "differ. Copy it again",
    "nan_made_by_model": "The output holds NaN, which comes from the model itself: {place} makes it",
    "nan_in_weight": "The output holds NaN, which comes from the model itself: it is in {names}",
    "nan_from_model": "The output holds NaN, which comes from the model itself: PyTorch gives the same",
    "bad_copy": "This only copies values: it read the wrong ones, or its input's memory was overwritten "
    "before it ran",
    "partition_input_changed": "the partition is right for the inputs that it logged, but {values} differs "
    "from what its producer logged: memory was overwritten in between, or the delegate was given another "
    "tensor",
    "makes_nonfinite": "It makes {kind} {side}, from {inputs}",
    "first_nonfinite": "The first {kind} is made {side}, by {parts}, from {inputs}",
    "both_sides": "on both sides",
    "device_only": "on the device only",
    "reference_only": "in the reference only",
    "range": "{name} ({low} to {high})",
    "all_nan": "{name} (all NaN)",
    "its_input": "its input",
    "no_tensor": "no tensor",
    "not_checked": "{count:#tensor} not checked: {reason}",
    "more_reasons": "The table's column `finding` gives the reason for each tensor that was not checked",
    "nothing_checked": "No tensor could be checked",
    "unreadable_tensor": "the debug buffer ends before the tensor, or the dump describes it wrongly",
    "failed_here": "the run failed at this instruction",
    "run_failed": "Run {run} failed at instruction {instruction} ({parts}): nothing after it ran",
    "run_without_tensors": "Run {run} logged no tensors",
    "only_outputs": "Only the program's outputs were logged, so a difference cannot be traced to a node. "
    "Set the tracer's debug level to kIntermediateOutputs",
    "only_timings": "{dump} has timings and no tensors. Run with a debug buffer, and the tracer's debug "
    "level set to kIntermediateOutputs",
    "buffer_cut_off": "The debug buffer {buffer} is cut off: it has {length:,} of {needed:,} bytes. Copy it "
    "again",
    "amplified_rounding": "Every step is within rounding, yet the outputs are {error:~} from the "
    "reference: the model amplifies rounding",
    "other_checkpoint": "Nearly every node that reads a weight differs: the device may run another "
    "checkpoint",
    "float16_hint": "These errors are of the size that float16 arithmetic makes. If the backend computes in "
    'float16, declare it with {--precision float16|precision="float16"}',
    "precision_open": "the backend picks its precision when it loads a program, and the error is of the size "
    'that 16 bits make. Declare what it picked, as in {--precision bfloat16|precision="bfloat16"}',
    "passes_unchecked": "The device was held to the graph after the transform passes. To check those, use "
    "{`etinspect stages`|run.stages()}",
    "idle_pattern": "The pattern {pattern!r} matches no operator, module or backend",
    "case_of_other_model": "Test case {case} of {method!r} fails, and so does the recorded graph: the "
    "expected outputs come from another model, such as the float one, or the difference arose during export",
    "case_fails_blamelessly": "Test case {case} of {method!r} fails under rtol={rtol:g} and atol={atol:g}, "
    "though no node is to blame",
}
