"""The first lines of a diff."""

_CHECK_THE_APP = "compare the inputs that it passes with these: their layout, scaling and order"

TEMPLATES = {
    "the_module": "the module",
    "the_graph": "the {stage} graph",
    "sensitivity": "A fault above {sensitivity:~} in any tensor would have shown",
    "sensitivity_exact": "Every tensor had to be exact, so any fault would have shown",
    "outputs_equal": "The device's outputs equal those of {first}",
    "output_distance": "The device's outputs differ from those of {first} by {error:~} (relative L2). "
    "{origin:.}",
    "arose_in": "The difference arises {steps}",
    "in_step": "in the step {step}",
    "on_the_device": "on the device",
    "arose_in_quantizing": "The difference comes from quantizing: the device is {device_error:~} from the "
    "quantized graph",
    "arose_in_rounding": "That is rounding",
    "arose_unknown": "These files do not settle why",
    "culprits_explain_little": "The culprits explain only {impact:~} of that: {rest}",
    "rest_is_quantizing": "quantizing is the likely reason, and "
    "{`etinspect quantization`|run.quantization()} ranks the layers",
    "rest_is_unknown": "fixing them will not remove the rest",
    "covered": "Checked: {chain}",
    "covered_in_part": "Checked: {chain}. Not covered: how the module became {first}",
    "covered_device_alone": "Checked: {chain}. Not covered: all earlier steps",
    "if_still_wrong": "If the app is still wrong, " + _CHECK_THE_APP + ". Then trace it on the device itself",
    "if_still_wrong_capture": "If the app is still wrong, "
    + _CHECK_THE_APP
    + ". Then check the module with inspector.capture",
}
