"""What the real quantizer does to one layer at a time, and ranges spoiled on purpose."""

import copy

import torch
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import get_symmetric_quantization_config
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from tests.support.quantizing import PostTrainingQuantizer

_ANNOTATION = "quantization_annotation"
_LAYER_OPS = ("conv", "linear", "add", "mul", "cat")


def _is_annotated(node):
    annotation = node.meta.get(_ANNOTATION)
    return annotation is not None and bool(annotation.input_qspec_map)


class _Quantizer(PostTrainingQuantizer):
    """Annotates the whole model, and then keeps those of `only` and of their fused activations."""

    only = ()

    def transform_for_annotation(self, model):
        # The original turns the integer in `positions + 0` into a float tensor, which breaks BERT.
        return model

    def annotate(self, model):
        super().annotate(model)
        nodes = list(model.graph.nodes)
        self.layers = [n.name for n in nodes if _is_annotated(n) and n.name.startswith(_LAYER_OPS)]
        if self.only:
            kept = [node for node in nodes if node.name in self.only]
            for fused in [node for node in kept if node.meta[_ANNOTATION].output_qspec is None]:
                kept += [user for user in fused.users if user.name.startswith(("relu", "hardtanh"))]
            for node in nodes:
                if node not in kept:
                    node.meta.pop(_ANNOTATION, None)
        return model


def observe(module, calibration, only=(), **config):
    """`module` is that of an exported program. Gives a calibrated copy, and the names of all its layers."""
    quantizer = _Quantizer().set_global(get_symmetric_quantization_config(**config))
    quantizer.only = only
    observed = prepare_pt2e(copy.deepcopy(module), quantizer)
    with torch.no_grad():
        for sample in calibration:
            observed(*sample)
    return observed, list(only) or quantizer.layers


def output_sqnr(module, quantized, samples):
    with torch.no_grad():
        pairs = [(module(*sample).double(), quantized(*sample).double()) for sample in samples]
    noises = [(exact - rounded).square().sum() / exact.square().sum() for exact, rounded in pairs]
    return float(-10 * torch.stack(noises).mean().log10())


def sqnr_with_only(layer, module, calibration, samples, **config):
    return output_sqnr(module, convert_pt2e(observe(module, calibration, [layer], **config)[0]), samples)


def spoiled(observed, layer, fault):
    """The converted model, after the observer of one layer's output saw an outlier or only small values."""
    observed = copy.deepcopy(observed)
    node = next(each for each in observed.graph.nodes if each.name == layer)
    while node.op != "call_module":
        node = next(iter(node.users))
    observer = observed.get_submodule(node.target)
    low, high = float(observer.min_val), float(observer.max_val)
    low, high = {"outlier": (low, 100 * high), "narrow": (low / 10, high / 10)}[fault]
    # Forgetting the histogram keeps its search from trimming the outlier again.
    observer.min_val.fill_(float("inf"))
    observer.max_val.fill_(float("-inf"))
    observer(torch.linspace(low, high, 4096))
    return convert_pt2e(observed)
