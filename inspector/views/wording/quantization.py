"""The cost of quantizing, its remedies, and plans."""

TEMPLATES = {
    "no_float_weight": "The float model has no weight that fits {layers}, so the cost of those weights is "
    "left out. Is it the model that was quantized? If not, pass that one",
    "unexplained_noise": "Even with the rounding of all listed layers turned off, the output is {left:.1f} "
    "dB from the float model's, so the ranking does not explain all of the error. Either the two models "
    "differ in something else, or a part is quantized inside control flow or kept in integers",
    "estimated_layers": "The cost of {count:#layer} is estimated from gradients, and that of the other "
    "{measured} was measured. To measure all, pass {--exact|exact=True}",
    "one_weight_scale": "Its weight has one scale for all channels. Quantize it per channel",
    "few_weight_bits": "Its weight has {bits} bits. Give it 8, per channel",
    "range_change": "the range from [{was_low:.3g}, {was_high:.3g}] to [{low:.3g}, {high:.3g}]",
    "range_clips": "{share:.2%} of its {role} is clipped. Widen {change}",
    "range_unused": "Its {role} uses {share:.1%} of its range (look for an outlier in calibration, or a "
    "scale shared with a larger tensor). Narrow {change}",
    "range_of_outliers": "A few large values set the range of its {role}. Narrow {change}",
    "remedy_tried": "{remedy}. That raises the output from {before:.1f} to {after:.1f} dB, with only this "
    "tensor quantized",
    "output_of_layer": "That tensor is the output of {layer}",
    "plain_rounding": "This is the plain rounding of its {role} to {bits} bits",
    "keep_in_float": "To avoid it, keep the layer in float",
    "keep_all_in_float": "That tensor is float only when every layer that makes or reads it is. To avoid it, "
    "keep these in float together: {layers}",
    "large_channels": "Outlier channels of its {role}: {channels}, up to {times:,.0f} times the typical one. "
    "With them rescaled, as SmoothQuant does, this tensor alone leaves the output at {after:.1f} dB, not "
    "{before:.1f}",
    "small_channels": "Outlier channel {channels} of its {role} is {times:,.0f} times smaller than the "
    "typical one. With it rescaled, as cross-layer equalization does, this tensor alone leaves the output "
    "at {after:.1f} dB, not {before:.1f}",
    "plan_unchecked": "There is only one sample, so the plan was checked on the sample that it was made "
    "for. Pass several, and the last third will check it",
    "plan_extended": "The first plan ({size:,} extra bytes, {reached:.1f} dB) missed the target on the "
    "samples that were kept for checking. Layers were added until those met it too, so the figures may be "
    "slightly optimistic for new data",
    "target_unreachable": "The target of {target} cannot be reached. The nearest is {nearest}, with every "
    "layer in float",
    "target_over_budget": "The target of {target} cannot be reached within {budget:,.0f} extra bytes. The "
    "nearest is {nearest}",
    "other_recipes": "Another recipe may lose less for the same size. {etinspect tune --sqnr-db N|"
    "inspector.tune(..., sqnr_db=N)} tries several, and measures each",
    "in_decibels": "{value:.1f} dB",
    "in_metric": "{value:.4g}",
}
