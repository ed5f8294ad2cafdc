"""The forms of a fault, and why a replay has no value."""

TEMPLATES = {
    "quoted": "{text}",
    "unknown_node": "an unknown node",
    "place": "{name}",
    "detailed_place": "{name} ({details})",
    # `subject` is the device unless a finding names another.
    "all_zero": "{subject}'s values are all zero",
    "all_alike": "{subject}'s values are all {value}",
    "scaled": "{subject}'s values are {factor:.12g} times the reference",
    "offset_up": "{subject}'s values are the reference plus {offset:.3g}",
    "offset_down": "{subject}'s values are the reference minus {offset:.3g}",
    "saturated": "{subject}'s values saturate at {limit}",
    "saturated_twice": "{subject}'s values saturate at {low} and {high}",
    "permuted": "{subject} has the right values in a permuted order",
    "permuted_memory": "{subject} has the right values in a permuted layout: memory in the dim order {order}",
    "permuted_reading": "{subject} has the right values in a permuted layout: contiguous memory read in the "
    "dim order {order}",
    "one_element": "only the element at {index} differs: {actual:.6g} for {expected:.6g}",
    "one_channel": "only one channel differs: index {index} of dimension {dim}",
    "one_element_off": "the error is small as a whole, but an element is off by {error:.1e}, where rounding "
    "explains {limit:.1e}",
    "small_elements_off": "large elements, such as a mask's, make the error look small. But {count:#element} "
    "of the others differ by more than their own rounding, typically by {error:~} of their size",
    "scale_bias": "the error is as small as rounding noise, but rounding is unbiased: the values are scaled "
    "by {bias:~} too much or too little, where noise explains {limit:~}",
    "offset_bias": "the error is as small as rounding noise, but rounding is unbiased: the values share an "
    "offset of {bias:~} of their size, where noise explains {limit:~}",
    "nonfinite_counts": "{subject} has {actual:#element} of NaN or infinity, and the reference has "
    "{expected:,}",
    "other_shape": "the device's tensor has the shape {actual}, and the replay's {expected}",
    "unmeasured": "the allowance could not be measured ({reason}), which is a bug in etinspect",
    "random_operator": "{op} is random or uninitialized",
    "operator_raised": "{op} cannot be replayed: {cause}",
    "closed_operator": "the operator {op} is not one that is run from a file: pass "
    "operators={{name: function}}",
    "unknown_operator": "the operator {op} is not registered here: import the library that defines it, or "
    "pass operators={{name: function}}",
    "unimported_operator": "the operator {op} is not registered here. Import the module {module} first, "
    "with {--import|import}",
    "unsupported_argument": "an argument of the kind {kind} cannot be replayed",
    "pickled_weight": "the weight {name} is a pickled {kind}, which is not loaded",
    "absent_weight": "the record has no value for {name}",
    "missing_output": "An output of {model} cannot be computed, since {reason}",
    "random_output": "An output of {model} cannot be computed, since {reason}. Call .eval() on it before "
    "exporting",
}
