"""Why a node was not delegated."""

TEMPLATES = {
    "no_delegate": "This program has no delegate, so every operator runs on a kernel of its own. A backend "
    "is usually several times faster: {etinspect tune|inspector.tune} tries one",
    "undelegated_time": "Nodes that were not delegated take {share:.0%} of a run. "
    "{etinspect tune|inspector.tune} tries to rewrite them, and measures the gain",
    "refused_operator": "the backend has no {op}",
    "refused_dtype": "a tensor is {dtype}, and the backend takes {accepted}",
    "refused_mixed_dtypes": "the inputs mix {dtypes}, and the backend wants one dtype",
    "refused_argument": "the {name} is {value}, and the backend wants {wanted}",
    "refused_empty": "a tensor is empty: {tensor}",
    "refused_dynamic_size": "a tensor has a dynamic size, {tensor}, and the backend wants fixed sizes here",
    "refused_computed_size": "an argument is a dynamic size, which is known only at run time",
    "refused_computed_weight": "the {name} is computed at run time, and the backend wants a stored one",
    "refused_indices": "the indices are used, and the backend returns only the values",
    "refused_conversion": "it converts {before} to {after}, which the backend does not do",
    "refused_quantization": "it quantizes or dequantizes for an operator that the backend does not run in "
    "integers",
    "refused_for_no_known_rule": "the backend has this operator with these arguments. The partitioner's "
    "options, a quantization that it cannot take, or a later pass left the node out",
    "refused_silently": "the partitioner gave no reason",
}
