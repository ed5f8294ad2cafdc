"""One side of a comparison, and the inputs on which both sides run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from inspector.comparison.layers import ComparedLayer, layers_in_program, layers_in_record
from inspector.device.interface import Device
from inspector.device.session import DeviceSession
from inspector.errors import InspectorError
from inspector.formats.captured_runs import CapturedRun
from inspector.formats.files import Files
from inspector.formats.program import Plan, PlannedTensor
from inspector.formats.program_data import ProgramData
from inspector.inputs.calls import Call, GraphSignatures, read_calls
from inspector.inputs.sources import bound, stored_candidates
from inspector.inputs.values import flat_leaves
from inspector.ir.graph import ExportedGraph, Graph, TensorMeta, UserInput
from inspector.mapping.method import Method
from inspector.profile.sizes.table import Sizes, sizes_of
from inspector.replay.tensors import as_value


@dataclass(frozen=True, eq=False)
class Build:
    files: Files
    # Empty without a record.
    methods: Mapping[str, Method]

    @property
    def name(self) -> str:
        return self.files.program.name if self.files.program else self.files.names()[0][1]

    @property
    def plans(self) -> Mapping[str, Plan]:
        return self.files.program.methods if self.files.program else {}

    @cached_property
    def data(self) -> ProgramData:
        assert self.files.program_source is not None
        return ProgramData(self.files.program_source, self.files.data)

    @cached_property
    def sizes(self) -> Sizes:
        return sizes_of(self.files, self.methods)

    def layers(self, method: str, *, from_record: bool) -> list[ComparedLayer]:
        if from_record:
            return layers_in_record(self.methods[method])
        return layers_in_program(self.plans[method], self.data)

    def opened_on(self, device: Device) -> DeviceSession:
        sources = [self.data.source, *(each.source for each in self.files.data_files)]
        # The process that runs the program may have started in another folder.
        program, *weights = (each.path.absolute() if each.path else each.data for each in sources)
        return DeviceSession(device, program, weights)

    def signature(self, method: str) -> ExportedGraph:
        """What the method takes. Without a record, the program tells the order, dtypes and sizes."""
        if method in self.methods:
            return self.methods[method].program
        plan = self.plans[method]
        values = {f"input_{at}": plan.values[index] for at, index in enumerate(plan.inputs)}
        tensors = {
            name: TensorMeta(
                each.dtype, (None,) * len(each.sizes) if each.dynamic else each.sizes, each.dim_order
            )
            for name, each in values.items()
            if isinstance(each, PlannedTensor)
        }
        inputs, graph = tuple(map(UserInput, values)), Graph(tuple(values), (), (), tensors)
        return ExportedGraph(method, graph, inputs, (), {}, {}, None, dict, lambda: None)


def runs_for(new: Build, old: Build, inputs: Any) -> list[CapturedRun]:
    """The given inputs, or else the stored ones. The old build's come first, as they must still work."""
    shared = [name for name in old.plans if name in new.plans]
    given = next((each for each in (inputs, old.files.inputs, new.files.inputs) if each is not None), None)
    runs = [] if given is None else list(_given_runs(old, given))
    for build in (old, new):
        covered = {run.method for run in runs}
        runs += _stored_runs(build, [name for name in shared if name not in covered])
    covered = {run.method for run in runs}
    runs += [CapturedRun(name, ()) for name in shared if name not in covered and not old.plans[name].inputs]
    return [run for run in runs if run.method in shared]


def _given_runs(build: Build, given: Any) -> Iterator[CapturedRun]:
    """A call that names no method is run on each method that it fits."""
    graphs = {name: build.signature(name) for name in build.plans}
    calls: Sequence[Call] = list(read_calls(given, GraphSignatures(graphs)))
    for call in calls:
        if call.method and call.method not in graphs:
            raise InspectorError(f"{build.name} has no method {call.method!r}. It has: {', '.join(graphs)}.")
        fitting = [name for name, graph in graphs.items() if call.fits(graph)]
        default = "forward" if "forward" in graphs else next(iter(graphs))
        for name in [call.method] if call.method else fitting or [default]:
            yield _flat_run(name, graphs[name], bound(call, graphs[name], build.name))


def _stored_runs(build: Build, methods: Sequence[str]) -> list[CapturedRun]:
    files = build.files
    listed = [(run.method, run.inputs) for run in files.captured.runs] if files.captured else []
    listed = listed or [(case.method or "forward", case.inputs) for case in files.cases]
    runs = [
        CapturedRun(name, tuple(map(as_value, flat_leaves(each)))) for name, each in listed if name in methods
    ]
    covered = {run.method for run in runs}
    for name in (name for name in methods if name in build.methods and name not in covered):
        if first := next(stored_candidates(files, build.methods[name], 0), None):
            runs.append(_flat_run(name, build.signature(name), first.values))
    return runs


def _flat_run(method: str, graph: ExportedGraph, values: Mapping[str, Any]) -> CapturedRun:
    return CapturedRun(method, tuple(values[each.name] for each in graph.user_inputs))
