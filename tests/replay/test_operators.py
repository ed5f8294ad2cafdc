"""Our own operators against the originals, and the names that must never run."""

import executorch.exir.passes.dim_order_ops_registry  # noqa: F401
import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torchao.quantization.quant_primitives  # noqa: F401

from inspector.ir.graph import Ref, make_node
from inspector.replay.evaluate import Evaluator
from inspector.replay.missing import Missing
from inspector.replay.operators import find_operator

GENERATOR = torch.Generator().manual_seed(0)
X = torch.randn(6, 8, generator=GENERATOR) * 3
Q = torch.randint(-8, 8, (6, 8), generator=GENERATOR, dtype=torch.int8)
ROWS, ZEROS = torch.rand(6, generator=GENERATOR) + 0.05, torch.arange(6) - 3
GROUPS = torch.rand(6, 2, generator=GENERATOR) + 0.05
RANGE = (-128, 127, torch.int8)
CASES = [
    ("quantized_decomposed.quantize_per_tensor.default", (X, 0.02, 3, *RANGE)),
    ("quantized_decomposed.quantize_per_tensor.tensor", (X, torch.tensor([0.02]), torch.tensor([3]), *RANGE)),
    ("quantized_decomposed.dequantize_per_tensor.default", (Q, 0.02, 3, *RANGE)),
    (
        "quantized_decomposed.dequantize_per_tensor.tensor",
        (Q, torch.tensor([0.02]), torch.tensor([3]), *RANGE),
    ),
    ("quantized_decomposed.quantize_per_channel.default", (X, ROWS, ZEROS, 0, *RANGE)),
    ("quantized_decomposed.dequantize_per_channel.default", (Q, ROWS, ZEROS, 0, *RANGE)),
    ("quantized_decomposed.dequantize_per_channel.default", (Q.T, ROWS.double(), None, 1, *RANGE)),
    ("quantized_decomposed.quantize_per_token.default", (X, ROWS[:, None], ZEROS[:, None], *RANGE)),
    (
        "quantized_decomposed.dequantize_per_token.default",
        (Q, ROWS[:, None], ZEROS[:, None], *RANGE, torch.float32),
    ),
    (
        "quantized_decomposed.dequantize_per_channel_group.default",
        (Q, GROUPS, GROUPS.round(), *RANGE, 4, torch.float32),
    ),
    ("quantized_decomposed.choose_qparams.tensor", (X, -128, 127, 1e-4, torch.int8)),
    ("quantized_decomposed.choose_qparams_per_token_asymmetric.default", (X, torch.int8)),
    ("torchao.quantize_affine.default", (X, [1, 4], GROUPS, GROUPS.round().int(), torch.int8, -8, 7)),
    ("torchao.dequantize_affine.default", (Q, [1, 4], GROUPS, GROUPS.round().int(), torch.int8, -8, 7)),
    ("torchao.dequantize_affine.default", (Q, [1, 8], ROWS, None, torch.int8)),
    *(
        ("torchao.choose_qparams_affine.default", (X, mapping, block, torch.int8, -128, 127, 1e-7))
        for mapping in ("ASYMMETRIC", "SYMMETRIC", "SYMMETRIC_NO_CLIPPING_ERR")
        for block in ([1, 8], [1, 4])
    ),
]


def original(name):
    namespace, op, overload = name.split(".")
    return getattr(getattr(getattr(torch.ops, namespace), op), overload)


@pytest.mark.parametrize(("name", "args"), CASES, ids=[name for name, _ in CASES])
def test_quantize_operators_equal_the_originals(name, args):
    named = dict(zip((argument.name for argument in original(name)._schema.arguments), args, strict=False))
    torch.testing.assert_close(find_operator(name, {})(**named), original(name)(*args), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["_to_dim_order_copy", "_clone_dim_order"])
def test_dim_order_operators_equal_the_originals(name):
    name, image = f"dim_order_ops.{name}.default", X.reshape(1, 6, 2, 4)
    ours, theirs = (each(image, dim_order=[0, 2, 3, 1]) for each in (find_operator(name, {}), original(name)))
    assert torch.equal(ours, theirs)
    assert ours.stride()[1:] == theirs.stride()[1:]


def evaluated(op, **args):
    return Evaluator().node(make_node("n", op, tuple(args.items()), ("n",)), {"x": X}.get)[0]


def test_operators_that_touch_files_do_not_run(tmp_path):
    secret, target = tmp_path / "secret", tmp_path / "written"
    secret.write_bytes(bytes(16))
    attempts = [
        evaluated("aten.from_file.default", filename=str(secret), size=4),
        evaluated("aten.from_file.default", filename=str(target), shared=True, size=4),
        evaluated("aten.save.default", item=Ref("x"), filename=str(target)),
        evaluated("debugprims.load_tensor.default", name=str(secret)),
    ]
    assert all(each.reason.code == "closed_operator" for each in attempts)
    assert not target.exists()


@pytest.mark.parametrize(
    "name",
    [
        "os.system",
        "os.system.default",
        "builtins.eval.default",
        "aten.add.__class__",
        "aten.add.op",
        "load_library.__call__.x",
        "aten.__class__.mro",
        "torch.load",
        "_operator.attrgetter",
        "aten.name.upper",
    ],
)
def test_a_name_reaches_nothing_but_operators(name):
    assert evaluated(name, self=Ref("x")).reason.code in ("closed_operator", "unknown_operator")


@pytest.mark.parametrize(
    ("op", "args"),
    [
        ("aten.full.default", {"size": (2**20, 2**14), "fill_value": 1.0}),
        ("aten.repeat.default", {"self": Ref("x"), "repeats": (2**14, 2**14)}),
        ("aten.arange.start_step", {"start": 0, "end": 1.0, "step": 1e-10}),
        ("aten.constant_pad_nd.default", {"self": Ref("x"), "pad": (0, 2**31)}),
    ],
)
def test_a_huge_result_is_refused_before_it_is_allocated(op, args):
    assert "would have over" in evaluated(op, **args).reason["cause"].text


def test_symbolic_arithmetic_takes_numbers_only():
    assert evaluated("_operator.mul", a=6, b=7) == 42
    assert isinstance(evaluated("_operator.mul", a="text", b=2**40), Missing)


def test_an_operator_that_writes_to_its_input_leaves_it_as_it_was():
    before = X.clone()
    assert torch.equal(evaluated("aten.relu_.default", self=Ref("x")), before.relu())
    assert torch.equal(X, before)
