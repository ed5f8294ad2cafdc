"""Operators grouped by how a correct implementation may round them."""

from __future__ import annotations

from enum import Enum, auto
from functools import lru_cache

from inspector.ir.graph import Node


class Family(Enum):
    MOVES = auto()  # Copies or selects values, so it is exact.
    ARITHMETIC = auto()  # Rounds once.
    STEP = auto()  # Jumps: the least change of its input can change its result wholly.
    QUANTIZE = auto()
    FUNCTION = auto()  # Approximated to a few ulps.
    SUM = auto()
    PRODUCT = auto()  # Sums of products.
    SOFTMAX = auto()
    NORM = auto()
    OTHER = auto()


_MEMBERS = {
    Family.MOVES: """
        view reshape _unsafe_view flatten unflatten permute transpose t expand expand_as view_as squeeze
        unsqueeze slice select narrow split split_with_sizes chunk unbind cat concat stack clone contiguous
        alias detach copy lift_fresh _clone_dim_order as_strided diagonal unfold repeat repeat_interleave
        flip roll index index_select gather embedding where masked_fill slice_scatter select_scatter pad
        constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d
        replication_pad2d replication_pad3d pixel_shuffle pixel_unshuffle tril triu relu hardtanh clamp
        clamp_min clamp_max abs neg maximum minimum amax amin max_pool1d max_pool2d max_pool3d zeros ones
        zeros_like ones_like upsample_nearest2d logical_and logical_or logical_not logical_xor bitwise_and
        bitwise_or bitwise_not bitwise_xor any all isnan isinf sym_size dropout masked_select
        update_cache update_cache_with_indices index_copy fallback integer_kernel""",
    Family.ARITHMETIC: """
        add sub rsub mul div reciprocal sqrt square leaky_relu prelu _prelu_kernel full full_like
        scalar_tensor fill _to _to_dim_order to type_as dequantize_per_tensor dequantize_per_channel
        dequantize_per_token dequantize_per_channel_group dequantize_affine index_put scatter
        embedding_byte embedding_4bit embedding_2bit""",
    Family.STEP: """
        floor ceil round trunc sign eq ne lt le gt ge floor_divide remainder fmod argmax argmin topk sort
        max min max_pool2d_with_indices max_pool3d_with_indices nonzero""",
    Family.QUANTIZE: "quantize_per_tensor quantize_per_channel quantize_per_token quantize_affine",
    Family.FUNCTION: """
        exp expm1 exp2 log log1p log2 log10 sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh
        atanh erf erfc gelu silu sigmoid elu softplus mish hardswish hardsigmoid rsqrt pow logit glu arange
        linspace lerp addcmul addcdiv log_sigmoid choose_qparams choose_qparams_affine
        choose_qparams_per_token_asymmetric""",
    Family.SUM: """
        sum mean cumsum prod avg_pool1d avg_pool2d avg_pool3d _adaptive_avg_pool2d adaptive_avg_pool2d
        linalg_vector_norm logsumexp""",
    Family.PRODUCT: "mm bmm addmm baddbmm matmul linear mv dot convolution conv1d conv2d conv3d "
    "conv_transpose2d",
    Family.SOFTMAX: "_softmax softmax _safe_softmax _log_softmax log_softmax",
    Family.NORM: """
        native_layer_norm layer_norm native_group_norm group_norm rms_norm instance_norm var std var_mean
        batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training""",
}
_FAMILY_OF = {name: family for family, names in _MEMBERS.items() for name in names.split()}
# Their usual formulas subtract numbers near 1, or near the input, so a tiny result has an absolute error.
ERRS_LIKE_ONE = frozenset(
    {"sin", "cos", "tanh", "elu", "log", "erf", "softplus", "hardsigmoid", "logit"}
    | {"_log_softmax", "log_softmax"}
)
ERRS_LIKE_INPUT = frozenset({"gelu", "hardswish", "mish"})


@lru_cache(maxsize=4096)
def _named_family(base_op: str) -> Family:
    return _FAMILY_OF.get(base_op.rstrip("_").removesuffix("_copy") or base_op, Family.OTHER)


# Steps that divide. Their quotient is rounded, before the step or after it.
DIVIDES = ("div", "floor_divide", "remainder", "fmod")


def family_of(node: Node) -> Family:
    family = _named_family(node.base_op)
    if family is not Family.ARITHMETIC:
        return family
    to_integer = "float" not in getattr(node.arg("dtype"), "name", "float")
    if node.arg("rounding_mode") is not None or (to_integer and node.base_op.lstrip("_").startswith("to")):
        return Family.STEP
    if node.arg("accumulate"):
        return Family.OTHER
    # `a + alpha * b` rounds once with a fused multiply-add and twice without.
    return Family.FUNCTION if node.arg("alpha", 1) != 1 else family


def first_factor(node: Node) -> int:
    """Which tensor argument of a product holds the activations."""
    return 1 if node.base_op in ("addmm", "baddbmm") else 0
