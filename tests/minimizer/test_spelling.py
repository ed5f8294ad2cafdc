import functools

import pytest
import torch
from executorch.backends.xnnpack.partition.config.xnnpack_config import ConfigPrecisionType
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig
from executorch.exir.backend.compile_spec_schema import CompileSpec

import inspector
from inspector.lowering.lower import Lowering
from inspector.minimizer.reproduction import recipe_of
from inspector.minimizer.spelling import Speller
from tests.support.faulty_passes import WrongActivation, tower

OFFSET = torch.tensor([1.0, 2.0])


def remade(value):
    speller, namespace = Speller(), {}
    spelled = speller.spell(value)
    exec("\n".join([*speller.imports, *speller.definitions, f"RESULT = {spelled}"]), namespace)
    return namespace["RESULT"]


def shifted(x, by):
    return x + OFFSET * by


def test_functions_bring_their_globals_and_closures():
    factor = 3
    function = remade(lambda x: functools.partial(shifted, by=factor)(x))
    assert function(torch.zeros(2)).tolist() == [3.0, 6.0]


def test_objects_keep_their_settings_also_after_they_were_used():
    partitioner, fault = XnnpackPartitioner(per_op_mode=True), WrongActivation(["0.gate"])
    Lowering(partitioner, [fault])({"forward": torch.export.export(*tower(1))}, record=False)
    assert remade(partitioner).per_op_mode and remade(fault).modules == ["0.gate"]
    dynamic = remade(XnnpackPartitioner(config_precisions=ConfigPrecisionType.DYNAMIC_QUANT))
    assert dynamic.target_partitioner_configs["linear.default"].enabled_precision_types == [
        ConfigPrecisionType.DYNAMIC_QUANT
    ]
    assert remade(EdgeCompileConfig(_check_ir_validity=False))._check_ir_validity is False
    assert remade(ExecutorchBackendConfig(remove_view_copy=False)).remove_view_copy is False
    (specified,) = Lowering("xnnpack", compile_specs=[CompileSpec("key", b"1")]).partitioners("xnnpack")
    assert remade(specified).delegation_spec.compile_specs == [CompileSpec("key", b"1")]


@pytest.mark.parametrize(
    "function", [eval("lambda program: program"), lambda program: inspector.load(program)]
)
def test_what_cannot_be_copied_is_said_and_not_guessed(function):
    assert recipe_of(Lowering(function=function), None).problem
