"""The first lines of a diff."""

_CHECK_THE_APP = "compare the inputs that it passes with these: their layout, scaling and order"

TEMPLATES = {
    "the_module": "the module",
    "the_graph": "the {stage} graph",
    "outputs_equal": "The device's outputs equal those of {first}",
    "output_distance": "The device's outputs are {error:~} (relative L2) from those of {first}, {origin}",
    "arose_in": "which arose in {steps}",
    "arose_in_quantizing": "which arose in quantizing: they are {device_error:~} from the quantized graph's",
    "arose_in_rounding": "which is rounding",
    "arose_unknown": "for a reason that these files do not settle",
    "covered": "Checked: {chain}",
    "covered_in_part": "Checked: {chain}. Not covered: how the module became {first}",
    "covered_device_alone": "Checked: {chain}. Not covered: all earlier steps",
    "if_still_wrong": "If the app is still wrong, " + _CHECK_THE_APP + ". Then trace it on the device itself",
    "if_still_wrong_capture": "If the app is still wrong, "
    + _CHECK_THE_APP
    + ". Then check the module with inspector.capture",
}
