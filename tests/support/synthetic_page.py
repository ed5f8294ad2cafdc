"""A made-up page of any size, for what no real run offers: 20,000 rows, hostile names, every odd number."""

import math

import numpy as np

from inspector.views.explorer.tensor_detail import TensorDetail
from inspector_widgets.page import Frame, GraphNode, Page

SHAPE = (1, 6, 24, 40)
WRONG_ELEMENT = (0, 4, 7, 31)
# Each block's layers: module, operator and whether a delegate runs it.
LAYERS = [
    ("norm", "aten.native_layer_norm.default", False),
    ("up", "aten.linear.default", True),
    ("act", "aten.gelu.default", False),
    ("down", "aten.linear.default", True),
    ("", "aten.add.Tensor", False),
]


def synthetic_page(count=40, culprit=12, *, modules=None, **fields):
    """Row 0 is exact, the last but one is unchecked, and the last is NaN."""
    random = np.random.default_rng(0)
    nodes = [GraphNode("x", "placeholder", "input", outputs=["x"])]
    rows = []
    for number in range(count):
        layer, op, delegated = LAYERS[number % len(LAYERS)]
        module = (modules or {}).get(number, f"blocks.{number // len(LAYERS)}.{layer}".rstrip("."))
        name, line = f"node_{number}", 10 + number % len(LAYERS)
        shared = {
            "module": module,
            "source": f"/home/secret/net.py:{line}",
            "instruction": number,
            "backend": "XnnpackBackend" if delegated else "portable",
        }
        frames = [Frame("/home/secret/net.py", line, "forward", f"x = self.secret_{layer}(x)")]
        origin = {**shared, "delegated": delegated, "frames": frames, "handle": number + 1}
        origin |= {"aten_node": f"aten_{number}", "aten_op": op.removesuffix(".default")}
        inputs = [f"node_{number - 1}" if number else "x"]
        if delegated:
            weight, inner = f"weight_{number}", f"inner_{number}"
            nodes.append(GraphNode(weight, "placeholder", "weight", outputs=[weight]))
            nodes.append(GraphNode(inner, "aten.view_copy.default", inputs=inputs, outputs=[inner], **origin))
            inputs = [inner, weight]
        elif not layer:
            inputs.append(f"node_{number - 5}" if number > 5 else "x")
        nodes.append(GraphNode(name, op, inputs=inputs, outputs=[name], **origin))
        rows.append(
            {
                "method": "forward",
                "run": 0,
                "output": 0,
                "op": op,
                "value": name,
                "pairing": "exact",
                "partition": delegated,
                **shared,
                "debug_handles": [number + 1],
                "edge_nodes": [*inputs[:delegated], name],
                "judged_nodes": [*inputs[:delegated], name],
                "judgment": "own error 1.0e-2, rounding explains 1.0e-6" if number == culprit else None,
                "aten_nodes": [f"aten_{number}"],
                "shape": SHAPE,
                "dtype": "float32",
                **_errors(number, count, culprit, random),
            }
        )
    defaults = {
        "title": "net.etrecord, run.etdp",
        "summary": f"1 culprit, {count - 1} of {count} tensors checked",
        "verdict": "diverged",
        "checked": count - 1,
        "total": count,
        "culprits": [culprit],
        "opening_row": culprit,
        "custom_metrics": ["drift"],
    }
    return Page(rows=rows, graphs={"forward": nodes}, **(defaults | fields))


def _errors(number, count, culprit, random):
    own = 1e-2 if number == culprit else 1e-7 * random.uniform(0.3, 2) * (number > 0)
    total = own + (4e-3 * random.uniform(0.8, 1.2) if number > culprit else own)
    status = "culprit" if number == culprit else "inherited" if number > culprit else "ok"
    if number == count - 1:
        total = math.nan

    def metrics(prefix, error):
        values = {"rel_l2": error, "max_abs": 3 * error, "mean_abs": error / 3, "mse": error**2}
        values |= {"cosine": 1 - error**2 / 2, "sqnr_db": -20 * math.log10(error) if error else math.inf}
        return {prefix + key: None if number == count - 2 else value for key, value in values.items()}

    return {
        "status": "unchecked" if number == count - 2 else status,
        "finding": "The device's values are 1.01 times the reference." if number == culprit else "",
        "allowance": 1e-6 * random.uniform(0.5, 2),
        "nonfinite": int(number == count - 1),
        "drift": random.uniform(-1, 1),
        **metrics("", total),
        **metrics("own_", own),
    }


def synthetic_details(rows):
    for row in rows:
        reference = np.random.default_rng(row).normal(size=SHAPE).astype(np.float32)
        device = reference * np.float32(1.01)
        device[WRONG_ELEMENT] = 9
        yield row, TensorDetail(device, reference * np.float32(0.999), reference)
