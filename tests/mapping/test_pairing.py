import pytest
import torch
from executorch.devtools.etdump.serialize import deserialize_from_etdump_flatcc
from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary
from torch import nn

import inspector
from inspector.mapping.instructions import static_placement
from tests.support.editing import blamed, edited_dump, edited_record, inner_tensor, is_output, load_bare
from tests.support.lowering import BACKENDS, lower_model, subject


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_logged_result_of_a_transformer_block_is_a_paired_row(traced, backend):
    folder = traced("block", backend)
    table = inspector.load(folder).diff().table
    outputs_of = {
        i: d.output_count for i, d in inspector.load(folder)._session.record.maps["forward"].delegates.items()
    }
    logged = {}
    for event in deserialize_from_etdump_flatcc((folder / "run.etdp").read_bytes()).run_data[-1].events:
        if event.debug_event and not is_output(event):
            value = event.debug_event.debug_entry
            tensors = value.tensor_list.tensors if value.tensor_list else [value.tensor]
            logged.setdefault(event.debug_event.instruction_id, []).extend(tensor.sizes for tensor in tensors)
    expected = [
        (instruction, output, sizes)
        for instruction, all_sizes in logged.items()
        for output, sizes in enumerate(all_sizes[-outputs_of.get(instruction, 0) :])
    ]
    assert list(zip(table.instruction, table.output, table["shape"], strict=True)) == expected
    assert set(table.pairing) == {"exact"}
    assert table.value.is_unique
    assert table.own_rel_l2.max() < 1e-5


class Lookalikes(nn.Module):
    """With as many positions as features, attention's query and key have one shape and one handle."""

    def __init__(self):
        super().__init__()
        self.query, self.key = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        return nn.functional.scaled_dot_product_attention(self.query(x), self.key(x).erf(), x, is_causal=True)


@pytest.fixture(scope="module")
def lookalikes(tmp_path_factory):
    torch.manual_seed(0)
    return lower_model(Lookalikes(), (torch.randn(1, 2, 4, 4),), "xnnpack").write(
        tmp_path_factory.mktemp("alike")
    )


def test_what_structure_leaves_open_is_paired_by_value_and_says_so(lookalikes):
    bare, whole = load_bare(lookalikes).diff(), inspector.load(lookalikes).diff()
    assert bare.verdict == whole.verdict == "match"
    assert "by value" in set(bare.table.pairing)
    assert (whole.table.pairing == "by value").sum() < (bare.table.pairing == "by value").sum()
    assert list(bare.table.value) == list(whole.table.value)


def swapped_outputs(program):
    """The first delegate with two outputs writes each where the other is expected."""
    file = deserialize_pte_binary(program)
    calls = (each.instr_args for each in file.program.execution_plan[0].chains[0].instructions)
    call = next(each for each in calls if hasattr(each, "delegate_index") and len(each.args) == 3)
    call.args[1:] = call.args[:0:-1]
    return bytes(serialize_pte_binary(file))


@pytest.mark.parametrize("with_program", [True, False])
def test_a_delegate_that_swaps_two_outputs_is_the_culprit(tmp_path, with_program):
    twins = subject("twins", "xnnpack")
    folder = twins.write(tmp_path, program=swapped_outputs(twins.lowered.program))
    diff = (inspector.load(folder) if with_program else load_bare(folder)).diff(inputs=twins.inputs)
    assert diff.verdict == "diverged"
    assert set(diff.culprits.instruction) == {0}
    assert "swapped" in diff.culprits.finding.iloc[0]


class Unary(nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.middle = middle

    def forward(self, x):
        return self.middle(x * 2).exp() + 1


def test_a_kernel_that_contradicts_the_graph_is_inconclusive_and_no_fault(tmp_path):
    inputs = (torch.randn(6),)
    recorded, ran = (lower_model(Unary(middle), inputs) for middle in (torch.sin, torch.cos))
    diff = load_bare(recorded.write(tmp_path, program=ran.lowered.program)).diff(inputs=inputs)
    assert (diff.verdict, blamed(diff)) == ("inconclusive", [])
    assert "the kernel cos where the recorded graph has aten.sin" in diff.summary
    assert list(diff.table.query("status == 'unchecked'").op) == ["aten.sin"]


@pytest.mark.parametrize("names", [(7, 8), ("fused 0", "fused 1")])
@pytest.mark.parametrize("factor", [1, 1.01])
def test_tensors_from_inside_a_partition_become_rows(traced, names, factor):
    folder, twins = traced("twins", "xnnpack"), subject("twins", "xnnpack")
    graph = inspector.load(folder)._session.record.device_graph("forward").graph
    handles = [node.handle for node in graph.nodes if node.base_op in ("sigmoid", "linear")]
    instruction = next(
        i
        for i, each in inspector.load(folder)._session.record.maps["forward"].handles.items()
        if handles[2] in each
    )

    def identify(document):
        document["forward"][str(instruction)]["delegate_map"] = {
            str(names[0]): handles[:1],
            str(names[1]): handles[2:],
        }

    shared, buffer = twins.inputs[0].sigmoid(), (folder / "run.bin").read_bytes()
    inner = [shared, twins.model.second(shared) * factor]

    def log_inside(block):
        at = next(
            i
            for i, e in enumerate(block.events)
            if e.debug_event and e.debug_event.instruction_id == instruction
        )
        block.events[at:at] = [
            inner_tensor(instruction, name, (2, 8), len(buffer) + 64 * i) for i, name in enumerate(names)
        ]

    diff = inspector.load(
        record=edited_record(twins.lowered.record, {"delegate_map": identify}),
        dump=edited_dump(folder, log_inside),
        debug_buffer=buffer + b"".join(each.numpy().tobytes() for each in inner),
    ).diff()
    rows = diff.table.dropna(subset="identifier")
    assert list(zip(rows.identifier, rows.op, rows.pairing, strict=True)) == [
        (str(names[0]), "aten.sigmoid", "exact"),
        (str(names[1]), "aten.linear", "exact"),
    ]
    assert list(rows.status) == ["ok", "ok" if factor == 1 else "culprit"]


class Accumulates(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        return self.total.add_(x) * x


def test_a_buffer_that_a_backend_takes_over_is_no_output_of_its_partition():
    """The record is edited to what such a backend leaves: one output, and no instruction that writes back."""
    lowered = lower_model(Accumulates(), (torch.ones(3),), "xnnpack").lowered
    record = edited_record(
        lowered.record, {"instruction_id_to_num_outs_map": lambda counts: counts["forward"].update({"0": 1})}
    )
    placement = static_placement(inspector.load(record)._session.methods["forward"])
    assert (placement.boundaries[0].outputs, placement.guessed) == (("aten_mul_tensor",), set())
