"""The layers that differ between two builds, and how. What only follows from an earlier edit is left out."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from inspector.comparison.folding import folded_norms
from inspector.comparison.layers import ComparedLayer, Weight
from inspector.comparison.pairing import Pairs, paired_layers
from inspector.findings import Finding, Value, place, remark
from inspector.ir.graph import TorchConstant
from inspector.numerics.metrics import compare
from inspector.profile.memory import shape_text
from inspector.replay.tensors import load_tensor

WEIGHT, ATTRIBUTE, OPERATOR, QUANTIZATION, BACKEND = (
    "weight",
    "attribute",
    "operator",
    "quantization",
    "backend",
)
ADDED, REMOVED, INPUT = "added", "removed", "input"
# Export writes a tensor's sizes into these operators' arguments, so they follow an earlier change of shape.
_MOVES = ("view", "reshape", "expand", "flatten", "slice", "split", "chunk", "select", "squeeze", "permute")
_SIZE_ARGUMENTS = ("size", "shape", "output_size", "normalized_shape", "N", "C", "HxW")


@dataclass(frozen=True)
class LayerEdit:
    """`layer` is the new build's, unless it was removed."""

    method: str
    layer: ComparedLayer
    change: str
    detail: Finding

    @property
    def place(self) -> Finding:
        layer = self.layer
        if layer.module is None:
            return remark("instruction_place", op=layer.op, instruction=layer.instruction)
        return place(layer.module, layer.op, layer.source)


def edits_between(method: str, new: Sequence[ComparedLayer], old: Sequence[ComparedLayer]) -> list[LayerEdit]:
    """In execution order."""
    pairs = paired_layers(new, old)
    kept, old_position = set(pairs.values()), {layer: at for at, layer in enumerate(old)}
    removed = [layer for layer in reversed(old) if layer not in kept]
    edits, side_effects = [], []
    for layer in new:
        before = pairs.get(layer)
        if before is None:
            edits.append(LayerEdit(method, layer, ADDED, remark("layer_added")))
            continue
        while removed and old_position[removed[-1]] < old_position[before]:
            edits.append(LayerEdit(method, removed.pop(), REMOVED, remark("layer_removed")))
        edits += [LayerEdit(method, layer, *each) for each in _changes(layer, before, pairs, kept)]
        side_effects += [LayerEdit(method, layer, *each) for each in _side_effects(layer, before)]
    edits += [LayerEdit(method, layer, REMOVED, remark("layer_removed")) for layer in reversed(removed)]
    folds = folded_norms(new, pairs) | folded_norms(old, {before: layer for layer, before in pairs.items()})
    refolded = {
        layer for layer, before in pairs.items() if layer in folds.values() or before in folds.values()
    }
    edits = [e for e in edits if e.layer not in folds and not (e.layer in refolded and e.change == WEIGHT)]
    # Any edit moves the calibrated scales after it, so they are news only where nothing else changed.
    return edits or side_effects[:1]


def _changes(
    new: ComparedLayer, old: ComparedLayer, pairs: Pairs, kept: Collection[ComparedLayer]
) -> Iterator[tuple[str, Finding]]:
    if new.op != old.op:
        yield OPERATOR, remark("operator_replaced", old=old.op, new=new.op)
        return
    schemes = _weight_scheme(new), _weight_scheme(old)
    if all(schemes) and schemes[0] != schemes[1]:
        yield QUANTIZATION, remark("quantized_otherwise", old=schemes[1], new=schemes[0])
    else:
        yield from _weight_changes(new.weights, old.weights)
    if new.decomposition == old.decomposition:
        yield from _attribute_changes(new, old)
    if _is_rewired(new, old, pairs, kept):
        yield INPUT, remark("layer_rewired")
    if new.backends and old.backends and new.backends != old.backends and not _only_moves(new):
        backends = (tuple(sorted(each.backends)) for each in (old, new))
        yield BACKEND, remark("backend_changed", old=next(backends), new=next(backends))


def _side_effects(new: ComparedLayer, old: ComparedLayer) -> Iterator[tuple[str, Finding]]:
    ours, theirs = (tuple(each.input_schemes + each.output_schemes) for each in (new, old))
    if ours != theirs:
        yield QUANTIZATION, remark("activations_otherwise", old=theirs, new=ours)
    elif set(new.scales) != set(old.scales):
        yield QUANTIZATION, remark("scales_changed")
    elif new.decomposition != old.decomposition:
        yield OPERATOR, remark("decomposed_otherwise", old=old.decomposition, new=new.decomposition)


def _weight_scheme(layer: ComparedLayer) -> str:
    """Of its largest weight. A float layer may read a quantized neighbor, so its input does not count."""
    largest = max(
        layer.weights, key=lambda each: each.stored.byte_length * len(each.stored.sizes), default=None
    )
    quantized = [each.scheme for each in layer.weights if each.is_quantized]
    if quantized and layer.input_schemes:
        return f"{quantized[0]} (input: {layer.input_schemes[0]})"
    return next(iter(quantized), largest.scheme if largest else "")


def _weight_changes(new: Sequence[Weight], old: Sequence[Weight]) -> Iterator[tuple[str, Finding]]:
    """The first that differs. Their order depends on the decomposition, so they are paired by shape."""
    ours = [each for each in new if each.content not in {other.content for other in old}]
    theirs = [each for each in old if each.content not in {other.content for other in new}]
    for weight in ours:
        before = next((each for each in theirs if each.stored.sizes == weight.stored.sizes), None)
        if before is None:
            shape = shape_text(weight.stored.sizes) or "one number"
            yield WEIGHT, remark("weight_is_new", name=weight.name, shape=shape)
            return
        theirs.remove(before)
        now, then = load_tensor(weight.stored), load_tensor(before.stored)
        if (error := compare(now, then)).is_exact:
            continue
        if now.dim():
            yield WEIGHT, remark("weight_changed", name=weight.name, error=error.rel_l2)
        else:
            # Export turns a Python number into a tensor.
            yield ATTRIBUTE, remark("number_changed", old=Value(then.item()), new=Value(now.item()))
        return
    if theirs:
        yield WEIGHT, remark("weight_is_gone", name=theirs[0].name)


def _attribute_changes(new: ComparedLayer, old: ComparedLayer) -> Iterator[tuple[str, Finding]]:
    is_reshaped = new.input_shapes != old.input_shapes
    if is_reshaped and (_only_moves(new) or len(new.decomposition) > 1):
        return
    ours, theirs = _numbered(new), _numbered(old)
    for key in dict.fromkeys([*ours, *theirs]):
        now, before = ours.get(key, "its default"), theirs.get(key, "its default")
        if now != before and not (is_reshaped and key[0] in _SIZE_ARGUMENTS):
            yield ATTRIBUTE, remark("attribute_changed", name=key[0] or "an argument", old=before, new=now)
            return


def _numbered(layer: ComparedLayer) -> dict[tuple[str, int], str]:
    """Each attribute as text, by its name and by which of that name it is."""
    found: dict[tuple[str, int], str] = {}
    for name, value in layer.attributes:
        found[name, sum(known == name for known, _ in found)] = _text(value)
    return found


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_text, value))}]"
    return value.name if isinstance(value, TorchConstant) else repr(value)


def _only_moves(layer: ComparedLayer) -> bool:
    return any(word in layer.op for word in (*_MOVES, "transpose"))


def _is_rewired(
    new: ComparedLayer, old: ComparedLayer, pairs: Pairs, kept: Collection[ComparedLayer]
) -> bool:
    """Whether it reads another layer than before. A layer that was added or removed is looked through."""
    ours = [
        {pairs[each] if isinstance(each, ComparedLayer) else each for each in _behind(maker, pairs)}
        for maker in new.inputs
    ]
    theirs = [_behind(maker, kept) for maker in old.inputs]
    if new.decomposition != old.decomposition:
        ours, theirs = [set().union(*ours)], [set().union(*theirs)]
    return len(ours) != len(theirs) or any(a and b and not a & b for a, b in zip(ours, theirs, strict=True))


def _behind(maker: ComparedLayer | int, paired: Collection[ComparedLayer]) -> set[ComparedLayer | int]:
    """The nearest inputs and paired layers from which a value comes."""
    seen, pending = {maker}, [maker]
    while pending:
        if isinstance(each := pending.pop(), ComparedLayer) and each not in paired:
            pending += set(each.inputs) - seen
            seen.update(each.inputs)
    return {each for each in seen if not isinstance(each, ComparedLayer) or each in paired}
