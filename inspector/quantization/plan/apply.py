"""Hands a plan to the quantizer that made the model: a PT2E quantizer, or a config for `quantize_`."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torchao.core.config import AOBaseConfig
from torchao.quantization import FqnToConfig, PerAxis, PerGroup

from inspector.errors import InspectorError
from inspector.quantization.plan.pt2e import PlannedQuantizer
from inspector.quantization.plan.result import FLOAT_LEVEL, Assignment, Level


def following(assignments: Sequence[Assignment], given: Any) -> Any:
    """`given` is left as it is."""
    if isinstance(given, AOBaseConfig):
        return _config_by_module(assignments, given)
    if not isinstance(given, type) and callable(getattr(given, "annotate", None)):
        return PlannedQuantizer(given, assignments)
    raise InspectorError(
        f"A plan cannot be applied to a {type(given).__name__}. Pass the PT2E quantizer or the torchao "
        "config that the model was quantized with."
    )


def _config_by_module(assignments: Sequence[Assignment], config: Any) -> Any:
    if isinstance(config, FqnToConfig):
        configs = OrderedDict(config.fqn_to_config)
    else:
        configs = OrderedDict(
            (each.addresses[0].module, config) for each in assignments if _fits(each, config)
        )
    if not configs:
        raise InspectorError(
            f"No layer of the planned model is quantized as this {type(config).__name__} says. Pass the "
            "config or the quantizer that the model was quantized with."
        )
    raised = {}
    for each in assignments:
        module = each.addresses[0].module
        if each.level and (now := _config_of(module, configs)):
            raised[module] = _raised(now, each.level)
    for module, new in raised.items():
        configs.pop(f"{module}.weight", None)
        configs[module] = new
    return FqnToConfig(configs)


def _fits(assignment: Assignment, config: Any) -> bool:
    """A model may have been quantized in several calls, such as one for its embedding."""
    if not hasattr(config, "weight_dtype"):
        return assignment.weight_bits is not None
    same_bits = config.weight_dtype == getattr(torch, f"int{assignment.weight_bits}", None)
    return same_bits and assignment.rounds_input == hasattr(config, "act_mapping_type")


def _config_of(module: str, configs: Mapping[str, Any]) -> Any:
    """In the order in which `quantize_` looks."""
    names = [f"{module}.weight", module]
    patterns = [key for name in names for key in configs if key[:3] == "re:" and re.fullmatch(key[3:], name)]
    return next((configs[key] for key in (*names, *patterns, "_default") if key in configs), None)


def _raised(config: Any, level: Level) -> Any:
    if level == FLOAT_LEVEL:
        return None
    if not hasattr(config, "weight_dtype"):
        raise InspectorError(
            f"A {type(config).__name__} cannot express {level.name}. Use IntxWeightOnlyConfig or "
            "Int8DynamicActivationIntxWeightConfig."
        )
    key = "weight_granularity" if hasattr(config, "weight_granularity") else "granularity"
    granularity = PerGroup(level.group) if level.group else PerAxis(0)
    return replace(config, weight_dtype=getattr(torch, f"int{level.bits}"), **{key: granularity})
