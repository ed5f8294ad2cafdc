"""Keys and values that several heads share are read in place, and not repeated for each head."""

from __future__ import annotations

from typing import Any

from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from inspector.tuning.change import ChangeStep, TuningChange
from inspector.tuning.graphs import (
    arguments,
    aten,
    calls,
    example,
)


def share_heads(module: fx.GraphModule) -> list[fx.Node]:
    """Replaces the repetition of keys and values before attention by `enable_gqa`."""
    changed = []
    for node in calls(module, aten.scaled_dot_product_attention.default):
        given = arguments(node)
        key, value = (repetition_behind(given[name]) for name in ("key", "value"))
        if not key or not value or example(given["query"]).dim() != 4:
            continue
        heads = [example(each).shape[1] for each in (given["query"], given["key"], key[-1], value[-1])]
        if statically_known_true(sym_eq(heads[::2], heads[1::2])):
            node.args = (given["query"], key[-1], value[-1], *node.args[3:])
            node.kwargs = {**node.kwargs, "enable_gqa": True}
            changed += key[:-1] + value[:-1]
    return changed


def repetition_behind(node: Any) -> list[fx.Node]:
    """The nodes of `x[:, :, None].expand(b, h, n, s, d).reshape(b, h * n, s, d)`, from the last to `x`."""
    chain = [node]
    for target in (aten.reshape.default, aten.clone.default, aten.expand.default, aten.unsqueeze.default):
        if chain[-1].target == target:
            chain.append(chain[-1].args[0])
        elif target != aten.clone.default:
            return []
    if example(chain[-1]).dim() != 4 or chain[-2].args[1] not in (2, -3) or example(chain[-3]).dim() != 5:
        return []
    batch, heads, length, width = example(chain[-1]).shape
    repeats = example(chain[-3]).shape[2]
    found = (*example(chain[-3]).shape, *example(node).shape)
    wanted = (batch, heads, repeats, length, width, batch, heads * repeats, length, width)
    return chain if statically_known_true(sym_eq(found, wanted)) else []


REWRITE = TuningChange(
    "shared heads without copies",
    ChangeStep.REWRITE,
    share_heads,
    condition="Each key and value head is repeated in a row, equally often, up to the number of query heads.",
)
