"""Ways to quantize for XNNPACK. Each takes a module and samples, and returns the quantized module.

`raised` names the modules that a mixed-precision plan gives more bits, with 0 for float.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

from inspector.backends.quantizers import module_path, quantized_by
from inspector.backends.xnnpack.lowering import quantizer


def int8(
    module: Any,
    samples: Any,
    *,
    is_dynamic: bool = False,
    is_clipped: bool = True,
    only_products: bool = False,
    raised: Mapping[str, int] | None = None,
) -> Any:
    """With a scale for each channel of a weight. A clipped range is chosen from a histogram."""
    import torch
    from torchao.quantization.pt2e import MinMaxObserver

    made = quantizer("xnnpack", is_dynamic=is_dynamic)
    if not is_clipped:
        observer = MinMaxObserver.with_args(eps=2**-12)
        spec = replace(made.global_config.input_activation, observer_or_fake_quant_ctr=observer)
        made.set_global(replace(made.global_config, input_activation=spec, output_activation=spec))
    if only_products:
        made.SUPPORTED_PATTERNS = [
            each for each in made.SUPPORTED_PATTERNS if each.name[:4] in ("line", "conv")
        ]
    made.set_filter_function(
        lambda node: module_path(node) not in (raised or {}) and "stays_float" not in node.meta
    )
    with torch.no_grad():
        return quantized_by(made, module, samples)


def int4_weights(module: Any, samples: Any, *, raised: Mapping[str, int] | None = None) -> Any:
    """Linear layers get 4-bit weights in groups of 32, and int8 inputs whose scale is found at run time."""
    import torch
    from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerAxis, PerGroup, quantize_

    for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.linear.default):
        bits, held = (raised or {}).get(module_path(node), 4), [each for each in node.args[1:] if each]
        if not bits or any(each.op != "get_attr" or each.meta.get("is_state") for each in held):
            continue
        layer = torch.nn.Linear(1, 1, bias=False)
        for name, each in zip(("weight", "bias"), held, strict=False):
            setattr(layer, name, torch.nn.Parameter(attrgetter(each.target)(module), requires_grad=False))
        is_grouped = bits == 4 and layer.weight.shape[1] % 32 == 0
        config = Int8DynamicActivationIntxWeightConfig(
            weight_dtype=torch.int4 if is_grouped else torch.int8,  # type: ignore[attr-defined]
            weight_granularity=PerGroup(32) if is_grouped else PerAxis(0),
        )
        quantize_(layer, config)
        module.add_submodule(f"{node.name}_quantized", layer)
        node.op, node.target, node.args = "call_module", f"{node.name}_quantized", node.args[:1]
    return module
