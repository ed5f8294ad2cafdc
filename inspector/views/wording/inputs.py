"""Where inputs came from, and what is wrong with them."""

_PASS = "{--inputs|inputs=}"

TEMPLATES = {
    "given_inputs": "the given inputs",
    "inputs_in": "the inputs in {files}",
    "captured_inputs": "the captured inputs",
    "test_case": "test case {index} of {file}",
    "representative_inputs": "the record's representative inputs",
    "example_inputs": "the record's example inputs",
    "logged_inputs": "logged by the device",
    "partly_logged_inputs": "logged by the device, and {rest}",
    "and_more_inputs": "{first}, and {count:,} more",
    "no_origin": "none",
    "no_inputs": "the files hold no inputs for this run: pass " + _PASS,
    "no_stored_inputs": "{record} holds no inputs for {method!r}. Pass " + _PASS,
    "inputs_do_not_fit": "Cannot use {inputs} with {owner}: {reason}.\nPass the inputs of one run, or a list "
    "with those of each. For inputs of several shapes, export with dynamic shapes",
    "inputs_of_other_runs": "Cannot use {inputs}: they are those of {given:#run}, and the dump has {runs}. "
    "The method takes {arity} inputs.\nPass the inputs of one run, or a list with those of each",
    "other_logged_inputs": "The device ran other values of {names} than {origin}. The logged ones are used",
    "ran_stored_inputs": "The device did not run {origin}: its input {name} was that of {actual}. Pass the "
    "inputs that belong to this dump, or none",
    "unsure_given_inputs": "Every node that reads the input {name} differs, first {place}. Either the device "
    "had other values in it than {origin}, or that node is wrong. To settle it, run the program on these "
    "inputs with {`etinspect capture`|inspector.capture}",
    "unsure_inputs": "Every node that reads the input {name} differs, first {place}. Either the device ran "
    "other inputs than {origin}, or that node is wrong. Pass " + _PASS + " to settle it",
    "other_number": "In run {run}, the device's input {name} was {actual:.9g}, expected {expected:.9g}",
    "other_tensor": "In run {run}, the device had other values in the input {name} than {origin}. Check "
    "what the app passes, and that these inputs belong to this dump",
    "other_preprocessing": "The device's input {name} {how}. Check how the app prepares it",
    "times_255": "is 255 times too large",
    "over_255": "is 255 times too small",
    "centered": "was mapped from [0, 1] to [-1, 1]",
    "not_centered": "was not mapped from [0, 1] to [-1, 1]",
    "channels_reversed": "has its channels reversed, as BGR for RGB",
    "normalized": "was normalized with ImageNet's mean and deviation, once too often",
    "not_normalized": "was not normalized with ImageNet's mean and deviation",
    "raw_pixels": "holds pixels of 0 to 255, not normalized with ImageNet's mean and deviation",
    "nan_in_input": "The input {names} holds NaN",
    "other_start": "the device may have had other values in {name}",
    "read_as_contiguous": "The device read the channels-last input {name} as contiguous. Call .contiguous() "
    "on it, or export with a channels-last input",
    "read_as_channels_last": "The device read the contiguous input {name} as channels-last. Pass it in the "
    "layout that the model was exported with",
}
