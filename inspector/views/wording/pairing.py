"""Why a logged tensor has no value in the graph, or an uncertain one."""

TEMPLATES = {
    "kernel": "the kernel {name}",
    "instruction": "the instruction",
    "guessed_fusion": "a pass made this kernel after the graph was recorded, and nothing confirms which "
    "nodes it stands for",
    "guessed_partition": "the files do not show which nodes this partition holds",
    "no_such_partition_output": "the partition logged {tensor}, and none of its outputs in the graph has "
    "that type and shape",
    "backends_own_tensor": "the backend logged it from inside a partition, and it matches no value of the "
    "graph",
    "exposing_changed": "Exposing the values inside moved the outputs by {error:~}: the backend fuses or "
    "rounds differently without them",
    "exposing_hid_fault": "The program as it ships, without exposed values, is {error:~} from the graph, "
    "which rounding does not explain. With exposed values the fault disappears, so it may lie in operators "
    "that the backend fuses. Expose fewer values, or use the minimizer",
    "other_output": "output {index} is {tensor}, and the graph returns {expected} there",
    "no_kernel_names": "the dump has no kernel names, so its node is a guess",
    "added_copy": "{kernel} is not in the recorded graph, so we assumed that it is a copy",
    "changed_kernel": "the device ran {kernel} where the recorded graph has {op}: a later pass changed it",
    "other_kernel_result": "{kernel} logged {tensor}, and the recorded graph has {expected} there",
    "unknown_kernel_result": "{kernel} logged {tensor}, and the recorded graph has no node there",
    "reads_guess": "it reads a tensor that may be paired with the wrong node",
    "reads_unpaired": "its input may have passed through instruction {instruction}, which is not in the "
    "recorded graph",
    "dump_of_other_model": "{dump} does not belong to {record}: {count} of its {total} tensors fit no node; "
    "at instruction {instruction}, {reason}.\nPass the record that was written with the .pte that ran",
}
