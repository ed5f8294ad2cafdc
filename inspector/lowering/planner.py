"""Settings of ExecuTorch's memory planner. Each takes an `ExecutorchBackendConfig`, and returns another."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any


def default_config() -> Any:
    from executorch.exir import ExecutorchBackendConfig

    return ExecutorchBackendConfig()


def update_in_place(config: Any) -> Any:
    """Lets a kernel overwrite a tensor that nothing reads afterward, such as a cache that it updates."""
    return replace(config, run_reinplace_pass=True)


def leave_inputs_unplanned(config: Any) -> Any:
    """The program reads the app's own input tensors, and keeps no copy."""
    planner = copy.copy(config.memory_planning_pass)
    planner.alloc_graph_input = False
    return replace(config, memory_planning_pass=planner)
