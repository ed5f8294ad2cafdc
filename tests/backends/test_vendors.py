"""Lowers to vendors' backends by name, and runs those that a desktop can run."""

import dataclasses

import pytest
from torch import nn

import inspector
from inspector.backends import backend_named
from tests.support.inner_dumps import write_inner_run
from tests.support.vendor_models import Block, Cnn, example, flip_in_every_lowering, healthy_and_faulty

pytestmark = pytest.mark.vendor


@pytest.fixture
def seven_bit_weights(monkeypatch):
    """Without VNNI, OpenVINO adds pairs of products in 16 bits, which weights of 8 bits saturate."""
    from executorch.backends.openvino.quantizer import OpenVINOQuantizer

    annotate = OpenVINOQuantizer.annotate

    def narrowed(self, module):
        annotate(self, module)
        for node in module.graph.nodes:
            specs = getattr(node.meta.get("quantization_annotation"), "input_qspec_map", {})
            for weight in (each for each in specs if each.op == "get_attr"):
                specs[weight] = dataclasses.replace(specs[weight], quant_min=-63, quant_max=63)
        return module

    monkeypatch.setattr(OpenVINOQuantizer, "annotate", narrowed)


def assert_second_factor_was_clipped(diff):
    """The HTP keeps 127 steps above the zero point of a product's second factor, where there are 133."""
    (row,) = diff.culprits.index
    table = diff.table
    scores, values = (
        diff.tensors(table.index[chosen][-1]).device
        for chosen in (table.op == "aten.softmax", table.module == "value")
    )
    step, result = values.unique().diff().min(), diff.tensors(row).device
    exact, clipped = ((result - scores @ each).norm() for each in (values, values.clamp(max=127 * step)))
    assert table.op[row] == "aten.matmul"
    assert clipped < exact / 2


@pytest.mark.parametrize("quantizer", [None, "int8"])
@pytest.mark.parametrize("kind", [Cnn, Block])
@pytest.mark.parametrize("backend", ["openvino", "qnn", "tosa"])
def test_a_healthy_run_matches_and_a_fault_is_named(backend, kind, quantizer, tmp_path, request):
    if backend == "openvino" and quantizer:
        request.getfixturevalue("seven_bit_weights")
    runs = healthy_and_faulty(kind, tmp_path, partitioner=backend, quantizer=quantizer)
    healthy, faulty = (each.diff() for each in runs)
    if (backend, kind, quantizer) == ("qnn", Block, "int8") and healthy.verdict == "diverged":
        assert_second_factor_was_clipped(healthy)
    else:
        assert healthy.verdict == "match", str(healthy)
    assert f"{backend}backend" in set(healthy.table[healthy.table.module == "middle"].backend.str.lower())
    assert set(faulty.culprits.module) - set(healthy.culprits.module) == {"middle"}, str(faulty)


@pytest.mark.parametrize("backend", ["openvino", "qnn", "tosa"])
def test_the_minimizer_passes_an_int8_model_and_names_a_fault_in_it(backend, monkeypatch, request):
    if backend == "openvino":
        request.getfixturevalue("seven_bit_weights")
    assert inspector.minimize(*example(Cnn), partitioner=backend, quantizer="int8").verdict == "match"
    flip_in_every_lowering(monkeypatch, "middle")
    result = inspector.minimize(*example(Cnn), partitioner=backend, quantizer="int8")
    assert list(result.culprits.module) == ["middle"], str(result)


@pytest.mark.parametrize("backend", ["openvino", "qnn", "tosa"])
def test_a_bundle_is_verified_and_the_stages_agree(backend, tmp_path):
    model, inputs = example(Cnn)
    inspector.bundle(model, inputs, partitioner=backend, out=tmp_path / "model.bpte", folder=tmp_path / "all")
    # QNN computes in float16, and OpenVINO may in bfloat16.
    assert inspector.verify(tmp_path / "model.bpte", atol=1e-2).status.tolist() == ["pass"]
    assert inspector.load(tmp_path / "all").stages().verdict == "match"


def test_the_tensors_that_qnn_logs_are_checked():
    backend_named("qnn").set_up()
    from executorch.backends.qualcomm.partition.qnn_partitioner import QnnPartitioner
    from executorch.backends.qualcomm.utils import utils

    options = utils.generate_htp_compiler_spec(use_fp16=False)
    specs = utils.generate_qnn_executorch_compiler_spec(
        utils.QcomChipset.SM8650, options, dump_intermediate_outputs=True
    )
    diff = inspector.capture(*example(Cnn), partitioner=QnnPartitioner(specs), quantizer="qnn").diff()
    inner = diff.table[diff.table.identifier.notna() & (diff.table.status != "unchecked")]
    assert diff.verdict == "match", str(diff)
    assert {"stem", "middle", "head"} <= set(inner.module)


def test_an_ethos_u_profile_needs_no_board():
    model, inputs = example(Cnn)
    # The U55 has no pooling of this stride, so the model has two partitions.
    model = nn.Sequential(model.stem, nn.AvgPool2d(4, 4), model.middle)
    profile = inspector.capture(
        model, inputs, partitioner="ethos-u55-128", quantizer="int8", run=False
    ).profile()
    macs = profile.backend_costs("module").set_index("module").macs
    assert (macs["0"], macs["2"]) == (8 * 8 * 8 * 27, 2 * 2 * 8 * 72)
    assert "stride" in profile.delegation.set_index("op").reason["aten.avg_pool2d"].lower()


def test_core_ml_s_identifiers_pair_with_a_written_dump(tmp_path):
    model, (x,) = example(Cnn)
    model = nn.Sequential(model.stem, nn.Hardswish())
    run = inspector.capture(model, x, partitioner="coreml", run=False, out=tmp_path)
    conv = model[0](x.half().float()).half().float()
    by_operation = {"conv": conv, "mul": model[1](conv), "sigmoid_hard": nn.functional.hardsigmoid(conv)}
    names = run._session.methods["forward"].maps.delegates[0].identifiers
    logged = {
        name: by_operation[op] for name in reversed(names) if (op := name.split(":")[1]) in by_operation
    }
    write_inner_run(tmp_path, x, logged, by_operation["mul"])
    diff = inspector.load(tmp_path).diff()
    assert diff.verdict == "match", str(diff)
    assert list(diff.table[diff.table.identifier.notna() & (diff.table.status == "ok")].module) == ["0", "1"]


def test_a_backend_that_only_lowers_says_so():
    with pytest.raises(inspector.InspectorError, match=r"has no VulkanBackend.*run=False"):
        inspector.capture(*example(Cnn), partitioner="vulkan")
