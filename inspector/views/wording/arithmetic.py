"""Confirmed differences in a device's arithmetic, and checks that were too blunt to vouch for a tensor."""

_LOOK_INSIDE = "{`etinspect capture FILES --inside`|inspector.capture(run, inside=True)}"

TEMPLATES = {
    "kernel_variant": "The backend computes this differently on this device, in a known way: {variants}",
    "variant_ties_up": "its integer kernels round ties up, as some kernels for Arm do",
    "variant_fused_mean": "its integer mean uses a fused multiply-add",
    "variant_older_mean": "its integer mean rounds as the backend's older releases do",
    "variant_tanh_gelu": "it computes every GELU in the tanh form",
    "variant_float_activations": "it leaves activations in float, as on a GPU without int8 dot products",
    "variant_erased_pairs": "it drops the quantize and dequantize nodes that it does not fuse into an "
    "operator",
    "flushed_to_zero": "The device flushes float16 values below 6.1e-5 to zero, as delegates do on Arm CPUs "
    "from the Cortex-A76 on. That hurts {places}",
    "flushed_to_zero_remedy": "Compute these operators in float32, or scale their values up",
    "flushed_to_zero_here": "Float16 values below 6.1e-5 were flushed to zero",
    "undefined_cast": "The model casts NaN, or a float out of range, to an integer at {places}. C++ leaves "
    "that result undefined, and this device gives another one than PyTorch",
    "undefined_cast_remedy": "Call torch.nan_to_num and clamp before the cast",
    "undefined_cast_here": "It casts NaN or a float out of range to an integer, which C++ leaves undefined",
    "blunt_check": "rounding could explain so large an error here that a fault could hide in it",
    "blunt_partition": "The partition at instruction {at} on {backend}, {place}, is off by {error:~}, and "
    "rounding could explain up to {allowance:.0%}, so a large fault could hide in it. To check its nodes one "
    "by one, use " + _LOOK_INSIDE,
    "blunt_operator": "{place} is off by {error:~}, and rounding could explain up to {allowance:.0%}, so a "
    "large fault could hide in it. Try other inputs, or accept the error with {--tolerance|tolerance=}",
    "terms_cancel": "In {count:#tensor} the terms cancel almost wholly. Such a result is held to the "
    "rounding of its terms, and does not count toward the sensitivity",
    "nonfinite_in_partition": "{kind} appears inside a partition, on the device only",
}
