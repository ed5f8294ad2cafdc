"""What our copy of the model needed, and the line that the user's own script needs for it."""

TEMPLATES = {
    "needed_eval": "The model is in training mode, which changes what it computes. Our copy was put in "
    "evaluation mode",
    "exported_in_training": "The program was exported in training mode: {op} still behaves as in training",
    "call_eval": "Call model.eval() before export",
    "ignores_eval": "{op} behaves as in training even after eval(), so it does on the device too",
    "pass_training_flag": "Unless that is intended, make the call depend on self.training",
    "needed_no_grad": "The model writes to a tensor that autograd tracks, which ExecuTorch refuses. Our copy "
    "tracks no gradients",
    "drop_grad": "Call model.requires_grad_(False) and detach the inputs before export",
    "needed_contiguous": "The example for the input '{input}' is transposed or expanded (strides {strides}). "
    "Export bakes such strides in, and the program then fails or misreads an ordinary tensor. Our copy was "
    "made contiguous",
    "make_contiguous": "Export with {input}.contiguous() as the example",
    "other_layout": "The input '{input}' was exported as {layout}, and a run passes it in another layout. "
    "The runtime ignores strides. The Python bindings of ExecuTorch 1.6.0 convert the input, but an app does "
    "not",
    "convert_layout": "Pass {input}.contiguous(memory_format=torch.{layout})",
    "needed_quantized_kernels": "No backend takes {op}, and lowering stops with 'Missing out variants' "
    "unless the quantized kernels are imported. We imported them, and this process has not",
    "import_kernels": "Add 'import executorch.kernels.quantized' before to_executorch(), and link the "
    "quantized kernels into the app",
    "needed_integers_spared": "The stock quantizer makes a float of the number in {op}, which computes "
    "integers. The result is then observed and is no index any more. Our copy leaves that node out",
    "spare_integers": "Restore the arguments of the integer nodes after the quantizer's "
    "transform_for_annotation",
}
