"""The minimizer's search."""

TEMPLATES = {
    "failing_subgraph": "The smallest failing subgraph is {place}: {kind}",
    "other_result_type": "The device returns {actual} for {expected}",
    "inputs_not_computed": "The device cannot compute this subgraph's inputs",
    "not_exported": "The subgraph cannot be exported: {reason}",
    "not_all_judged": "Not everything could be judged: {reason}",
    "not_exposed": "Inner values could not be exposed, so only outputs were judged ({kind}: {reason})",
    "more_exposed_wrong": "More exposed values are wrong. To follow them too, pass {--all|find_all=True}",
    "wrong_only_in_graph": "The exposed value {value} is wrong in the graph, but not when cut out",
    "hidden_at_outputs": "At the model's outputs this fault is smaller than rounding could be",
    "exposing_changed_result": "Exposing inner values changed the final result by {error:~}, more than "
    "rounding explains: it may have undone a fusion, so those values are not the ones of your program",
    "fails_only_as_exported": "The program fails as it was exported, and passes with fixed sizes and with "
    "its buffers as inputs, so it cannot be shrunk and no single node is to blame. What differs: {suspects}",
    "write_stops_lowering": "Lowering works once the writes to buffers are left out, and fails again with "
    "only {names} put back",
    "write_stops_export": "PyTorch cannot make the graph functional with the write to a buffer at {place}, "
    "and can with the writes left out. Change that line. The error was {reason}",
    "reproduction_kept": "Nothing was found, so the reproduction of an earlier search in {folder} was kept",
    "partly_searched": "Only {count:,} of {total:,} nodes were searched",
    "random_nodes_skipped": "Random nodes were left out: {names}",
    "blunt_search": "Rounding could explain an error of up to {allowance:.0%} in what was checked, so a "
    "large fault could hide. Let the search expose inner values, or give {--tolerance|tolerance=}",
    "input_unlike_export": "The program does not take this input: {name} is {actual}, and it was exported "
    "with {expected}. Pass that type and size, or export with dynamic shapes",
    "not_reproduced": "Not reproduced: the first run diverged (cause: {cause}), and this second lowering "
    "shows no fault. The fault may be only on that device, or come from the options of the first lowering. "
    "Pass the same partitioner and configuration, and name the device with {--device|device=}",
    "not_reproduced_doubt": "Not reproduced: in the first run some tensors differed from the graph, for a "
    "reason that its files do not settle, and this second lowering shows no difference. Pass the same "
    "partitioner, passes and configuration as then",
    "not_reproduced_pass": "Not reproduced: in the first run a step of export changed the model, and this "
    "second lowering lacks that step. Pass the same passes with {--pass|transform_passes=}",
    "interrupted": "The search was interrupted. This is the best so far",
    "lowering_not_spelled": "The script runs the saved program and cannot lower it again: {reason}",
    "cannot_lower_again": "{record} cannot be lowered again: {reason}. Pass the model or its .pt2",
}
