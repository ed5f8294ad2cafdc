"""What to know before trusting a profile, or a comparison of two."""

TEMPLATES = {
    "first_run_may_be_prefill": "The first run of {method} took {ratio:.1f} times as long as the others' "
    "median, and may be a prefill. To tell, add a dump with the tensors of the same runs",
    "slow_first_run": "The first run of {method} took {ratio:.1f} times as long as the others' median. Set "
    "it aside with {etinspect profile --warmup 1|run.profile(warmup=1)}",
    "runs_stand_out": "Of the runs of {method}, these stand out: {runs}. They raise the means. The typical "
    "times and the shares are medians, which they do not move",
    "slow_run": "run {run} ({ratio:.1f} times the median, most of the excess in {event})",
    "unsafe_memory_plan": "The memory plan of {method!r} is unsafe: {writer}, at instruction {instruction}, "
    "overwrites {victim}, which is needed until instruction {last}",
    "program_value": "value {index} of the program",
    "an_operator": "an operator",
    "inferred_event_nodes": "The backend's events name no node. Their nodes are inferred from operator and "
    "order",
    "methods_run_same_kernels": "The methods {names} run the same kernels, so their runs cannot be told "
    "apart. If they are all of one method, name it with {--method|method=}",
    "dump_has_no_run": "{dump} has no run: no method was executed. Add the dump of a run to see where the "
    "time goes",
    "no_dump_to_profile": "There is no dump. Add the dump of a run to see where the time goes",
    "no_instruction_events": "The runs have no event for any instruction. Let the tracer profile all events",
    "stray_kernels": "In {dump}, {strays} of its {count} kernels are not the operators of method "
    "{method!r}. A pass may have run after the record was made, or the record is of another build",
    "unfinished_runs_left_out": "{count} of the runs lack Method::execute: they failed, or went step by "
    "step. They are left out",
    "only_unfinished_runs": "{count} of the runs lack Method::execute: they failed, or went step by step. "
    "The figures cover the instructions that ran",
    "distorted_timings": "These timings are distorted: the device copied each tensor to the debug buffer "
    "while the clock ran. Add a dump of the same program taken without a debug buffer",
    "traced_runs_left_out": "Runs that logged tensors ({count}) are left out of the timings",
    "events_overlap": "Some events overlap without nesting, so the event around them has a negative self "
    "time",
    "counter_stood_still": "The device's counter never advanced, so every time is zero. On Arm bare metal "
    "it needs the PMU; elsewhere, check the platform's et_pal_current_ticks",
    "counter_wrapped": "The device's 32-bit counter wrapped. Times are corrected for that",
    "clock_ran_backward": "The clock ran backward during {count:,} events. They count as zero",
    "events_in_no_total": "{count:,} events from inside delegates are {kinds}. They are in no total",
    "plain_values": "plain values",
    "own_clock_times": "times on the backend's own clock",
    "estimated_times": "estimates",
    "backend_ticks": "Pass delegate_time_scale_converter to turn backend ticks into time",
    "of_baseline": "Baseline: {note}",
    "one_side_logged_tensors": "Only one side logged tensors, which slows it. Compare dumps taken in the "
    "same way",
    "one_side_is_zero": "Every time on one side is zero, so there is nothing to compare",
    "one_session": "A side is one dump, whose spread cannot show how the device varies between sessions. On "
    "a busy or hot device, give each side several dumps, taken in turn",
    "too_few_runs": "Telling a change from noise takes at least {count} runs on each side",
    "one_side_ran": "Only one side ran {method!r}",
    "aligned_by_operator": "The builds differ and one has no ETRecord, so they are aligned by operator only",
    "few_shared_nodes": "The two sides share few ATen nodes. They may be different models",
}
