"""What to know before trusting a profile, or a comparison of two."""

TEMPLATES = {
    "first_run_may_be_prefill": "The first run of {method} took {ratio:.1f} times as long as a typical later "
    "run, so it may be a prefill. To find out, add a dump with the tensors of the same runs",
    "slow_first_run": "The first run of {method} took {ratio:.1f} times as long as a typical later run. Set "
    "it aside with {etinspect profile --warmup 1|run.profile(warmup=1)}",
    "runs_stand_out": "Some runs of {method} took much longer than the others: {runs}. They raise the means, "
    "but not the typical times and the shares, which are medians",
    "slow_run": "run {run} ({ratio:.1f} times the median, with most of the extra time in {event})",
    "unsafe_memory_plan": "The memory plan of {method!r} is unsafe: {writer}, at instruction {instruction}, "
    "overwrites {victim}, which is needed until instruction {last}",
    "program_value": "value {index} of the program",
    "an_operator": "an operator",
    "inferred_event_nodes": "The backend does not say which node each of its events belongs to. The nodes "
    "shown are inferred from each event's operator and from the order of the events",
    "methods_run_same_kernels": "The methods {names} run the same kernels, so their runs cannot be told "
    "apart. If they are all of one method, name it with {--method|method=}",
    "dump_has_no_run": "{dump} has no run: no method was executed. Add the dump of a run to see where the "
    "time goes",
    "no_dump_to_profile": "There is no dump. Add the dump of a run to see where the time goes",
    "no_instruction_events": "The runs have no event for any instruction. Set the event tracer's profiling "
    "level to kProfileAllEvents",
    "stray_kernels": "In {dump}, {strays} of its {count} kernels are not the operators of method "
    "{method!r}. A pass may have run after the record was made, or the record is of another build",
    "unfinished_runs_left_out": "{count} of the runs lack Method::execute: they failed, or went step by "
    "step. They are left out",
    "only_unfinished_runs": "{count} of the runs lack Method::execute: they failed, or went step by step. "
    "The figures cover the instructions that ran",
    "distorted_timings": "These timings are distorted: the device copied each tensor to the debug buffer "
    "while the clock ran. Add a dump of the same program taken without a debug buffer",
    "traced_runs_left_out": "The timings leave out {count:#run} that logged tensors, since logging slows a "
    "run",
    "events_overlap": "Some events overlap without nesting, so the event around them has a negative self "
    "time",
    "counter_stood_still": "The device's counter never advanced, so every time is zero. On Arm bare metal "
    "it needs the PMU; elsewhere, check the platform's et_pal_current_ticks",
    "counter_wrapped": "The device's 32-bit counter wrapped. Times are corrected for that",
    "clock_ran_backward": "The clock ran backward during {count:,} events. They count as zero",
    "events_in_no_total": "{count:,} events from inside delegates are {kinds}, so the totals leave them out",
    "plain_values": "plain values",
    "own_clock_times": "times on the backend's own clock",
    "estimated_times": "estimates",
    "backend_ticks": "Pass delegate_time_scale_converter to turn backend ticks into time",
    "of_baseline": "Baseline: {note}",
    "one_side_logged_tensors": "Only one side logged tensors, which slows it. Compare dumps taken in the "
    "same way",
    "one_side_is_zero": "Every time on one side is zero, so there is nothing to compare",
    "noise_between_sessions": "The difference is past the threshold, but one session on a device can differ "
    "from the next by as much. To settle it, run {etinspect compare NEW OLD|inspector.compare(new, old)} on "
    "the device, which times both programs in turns. Or give each side the dumps of {count} sessions",
    "same_program_timed": "Both sides ran the same program on the same device, so any difference is noise",
    "one_side_is_emulated": "An emulator's times say nothing about a real CPU, so they cannot be compared",
    "only_times_compared": "Only the times were compared. {etinspect compare NEW OLD|inspector.compare(new, "
    "old)} checks the outputs, the size and the memory too",
    "first_tensor_apart": "The two sides first part at {place}, in run {run}, by {error:~} (relative L2)",
    "first_tensor_rounded": "The first tensor that is not equal to the bit is that of {place}, in run {run}. "
    "It differs by {error:~} (relative L2), which is rounding",
    "no_tensor_apart": "No tensor differs by more than rounding",
    "dynamic_bound": "The memory of {method} is planned for the upper bound of its dynamic input {input}, "
    "which is {bound}",
    "tighten_bound": "That is {ratio:,.0f} times the largest input that ran, {seen}. If the app needs no "
    "more, lower the `max` of the Dim in dynamic_shapes",
    "stored_twice": "One weight is stored twice: as {name} in {dtype}, and as {other} in {other_dtype}. "
    "Together they are {share:.0%} of the size",
    "left_in_float": "The model is quantized, but weights that stayed in float are {share:.0%} of its size: "
    "{names}",
    "too_few_runs": "Telling a change from noise takes at least {count} runs on each side",
    "one_side_ran": "Only one side ran {method!r}",
    "aligned_by_operator": "The builds differ and one has no ETRecord, so they are aligned by operator only",
    "few_shared_nodes": "The two sides share few ATen nodes. They may be different models",
}
