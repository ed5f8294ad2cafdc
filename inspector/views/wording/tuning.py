"""The search for a faster or smaller program."""

TEMPLATES = {
    "bound_needs_samples": "A bound on the SQNR has to be checked on inputs that calibration did not see. "
    "Pass some real ones with {--samples|samples=}",
    "no_time_to_tune": "The times of {device} say nothing about a real CPU. Tune on a real device, or for "
    "size or memory with {--goal|goal=}",
    "tuned_without_running": "This machine cannot run {backends}, so no candidate was checked, timed or "
    "kept. The table has what lowering tells. To measure, name a device with {--device|device=}",
    "tuned_with_own_quantizer": "Your quantized program is at {sqnr_db:.1f} dB, so candidates had to keep "
    "{bound:.1f} dB. To try other recipes, give a bound with {--sqnr-db|sqnr_db=}",
    "original_is_off": "Your own program already differs from the model: {reason}. To find the cause, run "
    "{etinspect check|inspector.check}",
    "tuned_outputs_other_shape": "the outputs differ in number or shape from the model's",
    "tuned_output_differs": "output {output} is off by {error:~} (relative L2), and rounding does not "
    "explain that",
    "tuned_output_unproven": "output {output} is off by {error:~} (relative L2), and it cannot be told "
    "whether rounding explains that",
    "below_bound": "the worst output is at {sqnr_db:.1f} dB, below the bound of {bound:.1f} dB",
    "on_unseen_samples": "On the samples that were held back, {reason}",
    "gain_did_not_repeat": "It was no faster than your own program when both were timed again",
    "tighter_bounds_would_save": "If no input is larger than those given here, tighter bounds for the "
    "dynamic sizes would save {saved:,} bytes of planned memory. Set them in dynamic_shapes",
    "tuning_interrupted": "The search was interrupted. This is the best program so far",
    "tuning_unconfirmed": "The final check was interrupted, so the figures are the search's own, and may be "
    "a little optimistic",
    "tuning_out_of_time": "The budget ended with {count:#candidate} left. Raise {--seconds|seconds=}",
    "tuning_undecided": "For {count:#candidate}, the timings were too noisy to show a gain or a loss. A "
    "quieter machine or a larger {--seconds|seconds=} would decide",
    "speedup_from_few_pairs": "The speedup is rough: there was time for only {pairs:#pair} of timings",
    "speedup_range": "The timings were noisy: the speedup lies between {low:.2f} and {high:.2f}",
    "planned_bytes_only": "Planned memory leaves out what a backend allocates for itself, which grows as it "
    "takes more of the model",
    "checked_on_unseen": "The result was checked on {count:#sample} that the search did not see",
    "no_unseen_samples": "The outputs were checked only on the inputs that the search used. Pass more with "
    "{--samples|samples=}",
    "setting_needs": "The program has {name}, which is safe on one condition. {condition}",
}
