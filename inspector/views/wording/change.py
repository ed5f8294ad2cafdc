"""What changed between two builds."""

TEMPLATES = {
    "output_of_run": "output {position} of {method}, in run {run},",
    "outputs_changed": "{output} changed by {error:~} (relative L2), which is more than rounding. {where:.}",
    "some_elements_changed": "{output} is within the allowed error as a whole, but some of its elements are "
    "far outside it. {where:.}",
    "outputs_nonfinite": "{output} is now NaN or infinite in other places than before. {where:.}",
    "outputs_may_differ": "{output} differs by {error:~} (relative L2), and rounding may or may not explain "
    "that. Add the old build's ETRecord if it is missing, or say what is acceptable with "
    "{--max-error|max_error=}. {where:.}",
    "outputs_of_other_form": "{method} returned {old}, and now returns {new}. {where:.}",
    "no_outputs": "{method} gave no outputs to compare",
    "first_changed_layer": "The first changed layer is {place}: {how}",
    "no_layer_differs": "No layer differs, as far as the files show. Run {etinspect diff|run.diff()} on a "
    "capture of each build to see which one departs from its graph",
    "edit_without_effect": "The outputs are the same on these inputs, although a layer changed. It is "
    "{place}: {how}",
    "instruction_place": "{op} (instruction {instruction})",
    "layer_added": "it was added",
    "layer_removed": "it was removed",
    "layer_rewired": "it reads other inputs than before",
    "operator_replaced": "its operator was {old}, and is now {new}",
    "decomposed_otherwise": "it was lowered to {old}, and is now lowered to {new}",
    "attribute_changed": "{name} was {old}, and is now {new}",
    "number_changed": "a constant was {old}, and is now {new}",
    "weight_changed": "the weight {name} changed by {error:~} (relative L2)",
    "weight_is_new": "the weight {name} ({shape}) is new, or has a new shape",
    "weight_is_gone": "it no longer has the weight {name}",
    "quantized_otherwise": "its weight was {old}, and is now {new}",
    "activations_otherwise": "its inputs and results were {old}, and are now {new}",
    "scales_changed": "its activations have other quantization scales, as after a new calibration",
    "backend_changed": "it ran on {old}, and now runs on {new}",
    "method_removed": "The new build no longer has the method {method}",
    "method_added": "The new build has a new method, {method}, which has nothing to be compared with",
    "old_does_not_run": "The old build does not run on these inputs, so there is nothing to compare with: "
    "{reason}",
    "new_does_not_run": "The new build does not run on inputs that the old one takes: {reason}",
    "cannot_run_here": "The programs cannot run on this machine: {reason}. Name a device with "
    "{--device|device=}",
    "no_inputs_to_compare": "There are no inputs to run {methods} on. Pass {--inputs|inputs=}",
    "side_lacks_program": "A side has no .pte, so nothing was run, and size and memory were not compared. "
    "Add both programs",
    "outputs_not_logged": "To compare outputs without a run, each side needs its ETRecord and a dump with "
    "its debug buffer",
    "times_not_stored": "To compare times without a run, each side needs a dump",
    "times_from_dumps": "The times come from stored dumps, and are in {unit}",
    "same_program": "The two programs are the same to the byte, so neither was run",
    "time_not_asked": "The time was not compared, since its budget is 0 seconds",
    "time_on_emulator": "{device} is an emulator, so the time cannot be compared there. Use a real device, "
    "or leave the time out with {--seconds 0|seconds=0}",
    "time_undecided": "The time of {method} changed by about {growth:+.0%}, but {pairs:#pair} of sessions "
    "varied too much to settle it. Allow more time with {--seconds|seconds=}, or use a quieter machine",
    "timed_cold": "The runs of {method} cannot be repeated, so each session timed them once, without a "
    "warm-up",
    "the_time": "the time of {method}",
    "the_file": "the file size",
    "the_memory": "the planned memory of {method}",
    "grew": "{what} grew by {growth:,.1%}, and the limit is {limit:.1%}. {where:.}",
    "grew_from_nothing": "{what} grew from nothing to {size:#byte}. {where:.}",
    "mostly_in": "The largest increase is in {place}",
    "delegation_changed": "{method} had {old:#kernel call} outside delegates and "
    "{old_partitions:#partition}, and now has {new:,} and {new_partitions:,}. {where:.}",
    "layers_moved": "These layers run on another backend: {places}",
    "kernels_added": "The app must now link {kernels}",
    "kernel_at": "{name} (for {line})",
    "kernels_dropped": "The program no longer needs {kernels}",
}
