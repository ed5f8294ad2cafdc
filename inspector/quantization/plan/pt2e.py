"""A PT2E quantizer that follows a plan. It lets another one annotate, and then edits the annotations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import fx
from torchao.quantization.pt2e.quantizer import QuantizationSpec, Quantizer, SharedQuantizationSpec
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

from inspector.backends.quantizers import module_path
from inspector.errors import InspectorError
from inspector.quantization.plan.parts import operator_name
from inspector.quantization.plan.result import FLOAT_LEVEL, Address, Assignment, Level


class PlannedQuantizer(Quantizer):  # type: ignore[misc]
    def __init__(self, quantizer: Any, assignments: Sequence[Assignment]) -> None:
        super().__init__()
        self.quantizer = quantizer
        self._raised = [each for each in assignments if each.level]
        if grouped := [each.name for each in self._raised if each.level and each.level.group]:
            raise InspectorError(
                f"The plan gives {grouped[0]} a smaller group, which only a torchao config can express. "
                "Pass the config that the model was quantized with."
            )

    def transform_for_annotation(self, model: fx.GraphModule) -> Any:
        return self.quantizer.transform_for_annotation(model)

    def annotate(self, model: fx.GraphModule) -> fx.GraphModule:
        self.quantizer.annotate(model)
        nodes, specs = _by_address(model), _specs(model)
        for assignment in self._raised:
            for address in assignment.addresses:
                if address not in nodes:
                    raise InspectorError(
                        f"The plan raises {assignment.name}, and this model has no such layer. Quantize the "
                        "model that the plan was made for, with the same quantizer."
                    )
                if assignment.level == FLOAT_LEVEL:
                    _unannotate(nodes[address])
                elif assignment.level:
                    _widen(nodes[address], assignment.level)
        for node in model.graph.nodes:
            _mend_sharing(node, specs)
        return model

    def validate(self, model: fx.GraphModule) -> None:
        self.quantizer.validate(model)

    def prepare_obs_or_fq_callback(self, model: fx.GraphModule, observers: Any) -> None:
        self.quantizer.prepare_obs_or_fq_callback(model, observers)


def _by_address(model: fx.GraphModule) -> dict[Address, fx.Node]:
    found = {}
    counts: Counter[tuple[str, str]] = Counter()
    for node in model.graph.nodes:
        if node.op == "call_function":
            kind = module_path(node), operator_name(str(node.target))
            found[Address(*kind, counts[kind])] = node
            counts[kind] += 1
    return found


def _specs(model: fx.GraphModule) -> dict[Any, Any]:
    """By node for its output, and by (argument, node) for an input, as a shared spec refers to them."""
    found = {}
    for node in model.graph.nodes:
        if annotation := node.meta.get(Q_ANNOTATION_KEY):
            found[node] = annotation.output_qspec
            found |= {(argument, node): spec for argument, spec in annotation.input_qspec_map.items()}
    return found


def _unannotate(node: fx.Node) -> None:
    """The output of a fused layer is annotated on its activation, which has no annotated input."""
    annotation = node.meta.pop(Q_ANNOTATION_KEY, None)
    if annotation and annotation.output_qspec is None and len(node.users) == 1:
        user = next(iter(node.users))
        following = user.meta.get(Q_ANNOTATION_KEY)
        if following and following.input_qspec_map.get(node) is None and len(user.all_input_nodes) == 1:
            _unannotate(user)


def _widen(node: fx.Node, level: Level) -> None:
    highest = 2 ** (level.bits - 1) - 1
    specs = node.meta[Q_ANNOTATION_KEY].input_qspec_map if Q_ANNOTATION_KEY in node.meta else {}
    for argument, spec in specs.items():
        if isinstance(spec, QuantizationSpec) and 0 < (spec.quant_max or 0) < highest:
            specs[argument] = replace(spec, quant_min=-highest, quant_max=highest)


def _mend_sharing(node: fx.Node, original: dict[Any, Any]) -> None:
    """A view of a float layer's output becomes float too. Any other node gets an observer of its own."""
    annotation = node.meta.get(Q_ANNOTATION_KEY)
    if annotation is None:
        return

    def dangles(spec: Any) -> bool:
        if not isinstance(spec, SharedQuantizationSpec):
            return False
        owner = spec.edge_or_node if isinstance(spec.edge_or_node, fx.Node) else spec.edge_or_node[1]
        return Q_ANNOTATION_KEY not in owner.meta

    def mended(spec: Any) -> Any:
        if dangles(spec):
            while isinstance(spec, SharedQuantizationSpec):
                spec = original[spec.edge_or_node]
        return spec

    inputs = annotation.input_qspec_map
    passes_on = len(inputs) == 1 and isinstance(annotation.output_qspec, SharedQuantizationSpec)
    if passes_on and any(map(dangles, inputs.values())):
        del node.meta[Q_ANNOTATION_KEY]
    else:
        annotation.input_qspec_map = {argument: mended(spec) for argument, spec in inputs.items()}
        annotation.output_qspec = mended(annotation.output_qspec)
