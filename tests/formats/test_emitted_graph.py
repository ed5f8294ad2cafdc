"""Records that were made after `to_executorch()`, which changes the edge graph in place."""

import io

import pytest
import torch
from executorch.devtools import generate_etrecord
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime

import inspector
from inspector.formats.emitted_graph import DTYPE_FROM_OUTPUT, functional_operator
from inspector.lowering.lower import Lowered
from tests.support import models
from tests.support.lowering import Subject, partitioner_for


def recorded_late(name, backend):
    torch.manual_seed(0)
    model, inputs, options = models.EXAMPLES[name]()
    program = torch.export.export(model.eval().requires_grad_(False), inputs, **options)
    edge = to_edge_transform_and_lower(program, partitioner=[*filter(None, [partitioner_for(backend)])])
    manager, record = edge.to_executorch(), io.BytesIO()
    generate_etrecord(record, edge, manager)
    return Subject(model, inputs, Lowered(manager.buffer, record.getvalue()))


@pytest.mark.parametrize(
    ("name", "backend", "module"),
    [("block", "portable", "up"), ("cache", "portable", "key"), ("convnet", "xnnpack", "head")],
)
def test_a_healthy_run_matches_and_a_fault_is_found(tmp_path, name, backend, module):
    subject = recorded_late(name, backend)
    diff = subject.run(tmp_path).diff()
    assert (diff.verdict, diff.checked) == ("match", diff.total)
    faulty = subject.with_weight(f"{module}.bias", lambda bias: bias + 0.01)
    assert list(subject.run(tmp_path, program=faulty).diff().culprits.module) == [module]


def test_the_sample_matches(samples):
    diff = inspector.load(samples / "wrong-answers/record_made_after_to_executorch.zip").diff()
    assert (diff.verdict, diff.checked) == ("match", 9)


def test_each_kernel_of_the_runtime_leads_to_the_operator_with_its_arguments():
    def arguments(name):
        _, operator, overload = name.split(".")
        return getattr(getattr(torch.ops.aten, operator), overload)._schema.arguments

    kernels = [name.replace("::", ".") for name in Runtime.get().operator_registry.operator_names]
    out_variants = [
        name
        for name in kernels
        if name.startswith("aten.") and name.count(".") == 2 and arguments(name)[-1].is_out
    ]
    assert len(out_variants) > 150
    for name in out_variants:
        given = [each.name for each in arguments(name) if not each.is_out]
        taken = [each.name for each in arguments(functional_operator(name))]
        assert set(given) <= set(taken) <= {*given, "dtype", "layout", "device", "pin_memory"}, name
        assert ("dtype" in set(taken) - set(given)) == (name.split(".")[1] in DTYPE_FROM_OUTPUT), name
