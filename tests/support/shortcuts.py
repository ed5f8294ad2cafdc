"""Skips work that torch and ExecuTorch repeat at each lowering, and that changes no result.

Tests that start a process of their own, the tutorials among them, run without this.
"""

import functools
import gc
import sys
import typing


def take_shortcuts():
    gc.freeze()
    gc.set_threshold(200_000)
    if utils := sys.modules.get("torch._export.utils"):
        # Each decomposition lists the dispatcher's operators again, once for each namespace.
        utils._materialize_cpp_cia_ops = functools.cache(utils._materialize_cpp_cia_ops)
        # It also evaluates thousands of equal annotations, which only typing's alias remembers.
        sys.modules["torch._ops"].Callable = typing.Callable
    if annotators := sys.modules.get("executorch.backends.xnnpack.quantizer.xnnpack_quantizer_utils"):
        annotators._do_annotate_conv_bn = _only_with_batch_norm(annotators._do_annotate_conv_bn)


def _only_with_batch_norm(annotate):
    """The quantizer exports a dozen patterns before it looks whether the graph could hold one."""

    def annotate_if_present(module, *arguments, **keywords):
        has_norm = any("batch_norm" in str(node.target) for node in module.graph.nodes)
        return annotate(module, *arguments, **keywords) if has_norm else []

    return annotate_if_present
