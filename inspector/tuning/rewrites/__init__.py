"""Edits of a graph that keep its meaning. Each file has one, with the condition that it proves."""

from inspector.tuning.rewrites import (
    attention,
    constants,
    copies,
    float64,
    layer_norm,
    mean,
    padding,
    pooling,
    powers,
    shared_heads,
    slices,
    softmax_axis,
)

FOLDING = constants.REWRITE
# In the order in which they are applied. A rewrite cannot see into what an earlier one has replaced.
REWRITES = (
    FOLDING,
    float64.REWRITE,
    shared_heads.REWRITE,
    attention.REWRITE,
    copies.REWRITE,
    padding.REWRITE,
    pooling.REWRITE,
    layer_norm.REWRITE,
    mean.REWRITE,
    powers.REWRITE,
    softmax_axis.REWRITE,
    slices.REWRITE,
)
