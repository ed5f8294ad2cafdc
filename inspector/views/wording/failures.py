"""Why a model does not export, lower, load or run, and what to do about it."""

_EXPORT = {
    "depends_on_values": "Python needs the value of a tensor here, to branch on it or as a number, and "
    "export sees only shapes",
    "use_where_or_cond": "Keep the value a tensor: write a branch as torch.where(condition, a, b) or "
    "torch.cond(condition, f, g, operands). For a size, state its range with torch._check",
    "leaves_torch": "A tensor is turned into a NumPy array here, and export can only follow torch's "
    "operators",
    "use_torch_operators": "Write the computation with torch's operators, as in x.clone() for "
    "torch.from_numpy(x.numpy()), or move it out of the model",
    "size_not_dynamic": "The model does not work for every size in the range that dynamic_shapes gives "
    "{sizes}",
    "size_fixed": "This line holds a dynamic size to {condition}, so the size cannot vary as dynamic_shapes"
    " asks",
    "compute_size": "Take the size from the tensor, as in x.reshape(x.shape[0], -1), or narrow the Dim. A "
    "recurrent layer or a Python loop is unrolled: pad to a fixed length, or export one step",
    "export_stopped": "Export stops here with {text}",
    "fails_in_pytorch": "The model fails in PyTorch itself, with {text}",
    "fix_in_pytorch": "Make model(*inputs) work before export",
    "record_unwritable": "A float is taken out of a tensor here. The program is sound, but ExecuTorch "
    "cannot write its ETRecord, so no tensor inside can be compared",
    "keep_as_tensor": "Use the tensor itself, as in x * gain for x * gain.item()",
}
_LOWER = {
    "not_core": "{op} is not in the Core ATen operator set, and no backend takes it",
    "not_core_inside": "{op} needs {inner}, which is not in the Core ATen operator set, and no backend "
    "takes it",
    "no_out_variant": "{op} has no out variant, and the runtime calls only those",
    "define_out_variant": "Define the operator's .out overload and register a kernel for it, or write it "
    "with torch's own operators",
    "quantized_not_imported": "Quantized operators that no backend takes have no out variant until their "
    "kernels are imported",
    "edge_dtype": "The edge dialect does not allow {op} on {operands}",
    "zero_strides": "The example for the input '{input}' is an expanded tensor, and ExecuTorch refuses a "
    "stride of 0",
    "node_stops_lowering": "Lowering fails on {op}, with {text}",
    "node_fails": "{op} does not run: {text}",
    "replace_operator": "Write this line with other operators, move it out of the model, or register a "
    "kernel of your own",
    "decompose": "Decompose the operator before lowering",
    "allow_operator": "ExecuTorch has a kernel for it all the same, so allow it in the compile config",
    "keep_node_off": "Keep the node off the backend",
    "check_finds_line": "Run {etinspect check|inspector.check} on the model, which names the line",
}
_LOAD = {
    "no_kernel": "No library that ships with ExecuTorch has the kernel {kernel}",
    "link_own_kernel": "Link the library that registers it, with --whole-archive or -force_load",
    "kernel_not_linked": "The runtime was built without the kernel {kernel}",
    "link_kernels": "Link {library} with --whole-archive or -force_load, and list the operator in a "
    "selective build",
    "backend_not_linked": "The runtime was built without the backend {backend}",
    "link_backend": "Link {library}. Nothing refers to it by name, so make the linker keep it: "
    "--whole-archive, or -force_load on Apple's platforms",
    "backend_unavailable": "The backend {backend} is linked, and says that it cannot run on this device",
    "kernel_linked_twice": "Two linked libraries register the kernel {kernel}",
    "link_one_library": "Link only one of them. The optimized library already holds the portable kernels",
    "weights_missing": "{program} keeps weights in a .ptd file that is not here: {weights}",
    "weights_not_loaded": "The program keeps its weights in a .ptd file, and the runtime was not given it",
    "add_data_file": "Pass the .ptd that export wrote together with the .pte, also to the app's Module",
    "not_a_program": "The file that the runtime loaded is not an ExecuTorch program",
    "program_cut_off": "The program is cut off: it has {size} of {needed} bytes",
    "copy_program_again": "Copy the .pte to the device again, and check the path that the app opens",
    "no_such_method": "The program has no method '{method}'",
    "delegate_not_initialized": "{backend} took a part of the model that it cannot load: {reason}",
    "find_and_keep_off": "{etinspect check|inspector.check} finds the node, and inspector.keep_off leaves "
    "it to the portable kernels",
}
_RUN = {
    "given_operands": ", given {operands}",
    "runtime_reason": "{text}",
    "no_reason_logged": "the log gives no reason",
    "kernel_refused": "The kernel {kernel} fails at instruction {instruction}{given}: {reason}",
    "rewrite_within_limit": "Rewrite the line to stay within that limit, or lower it to a backend that "
    "takes it",
    "get_earlier_lines": "The kernel logs its reason just before this line, so pass more of the log",
    "index_out_of_range": "The kernel {kernel} got {index}, which is out of range{size}, at instruction "
    "{instruction}{given}{origin}",
    "that_index": "the index {value:.0f}",
    "of_size": " for a size of {size}",
    "comes_from": ". The index comes from the input {inputs}",
    "keep_index_in_range": "Check what the app passes, such as the tokenizer's vocabulary or the position",
    "strides_baked_in": "The example for the input {inputs} was transposed or channels-last, and export "
    "baked its strides in. The kernel {kernel} refuses that layout at instruction {instruction}",
    "export_contiguous": "Export with example.contiguous()",
    "layout_refused": "The kernel {kernel} refuses the memory layout of its tensors at instruction "
    "{instruction}{given}",
    "contiguous_before": "Call .contiguous() on the operands, and export with contiguous examples and "
    "weights",
    "dtype_refused": "The kernel {kernel} does not take {dtype}, at instruction {instruction}{given}",
    "cast_before": "Convert the operands to another dtype, such as float32. A selective build must list the"
    " dtype too",
    "result_does_not_fit": "The result of the kernel {kernel} does not fit the size that export planned, at"
    " instruction {instruction}{given}: {reason}",
    "bound_every_size": "Give each dynamic size a max= that covers this run",
    "delegate_failed": "The backend fails at instruction {instruction}: {reason}",
    "input_misfit": "The program was given {given} for '{input}', and was exported for {exported}",
    "match_the_export": "Convert the input in the app, or export with an example like it",
    "make_size_dynamic": "Pad or crop the input, or export with that size in dynamic_shapes",
    "widen_bound": "Export with a max= in dynamic_shapes that covers this size",
    "input_count": "The method takes {expected} inputs, and was given {given}",
    "see_signature": "{etinspect info|print(run)} lists the methods and their inputs",
    "error_code": "error 0x{number:02x} ({number}) is {name}, which usually means that {meaning}",
    "get_the_log": "The runtime's log would tell more: build with EXECUTORCH_ENABLE_LOGGING=ON, and pass "
    "the log with the .pte and the ETRecord",
}
_CHECK = {
    "record_would_tell": "The ETRecord of this program would name the module and the line",
    "several_methods_fit": "Instruction {instruction} fits the methods {methods}, and the log does not say "
    "which one ran",
    "log_of_other_program": "Instruction {instruction} of this program is not what the log says, so the log"
    " comes from another program. Pass the files of the program that ran",
    "no_known_failure": "{files} holds no failure that etinspect knows",
    "no_log": "There is no log among the files, and nothing in them keeps the program from loading. Add the"
    " device's log",
    "not_compared": "The program runs, but its results were not compared: {reason}",
    "not_run": "The program was not run: {reason}",
    "no_record_to_compare": "there is no ETRecord",
    "outputs_agree": "The program runs, and its outputs agree with PyTorch's",
    "outputs_disagree": "The program runs, but its outputs differ from PyTorch's",
    "see_the_diff": "{etinspect capture|inspector.capture(...).diff()} shows every tensor",
    "checked_in_part": "The steps after '{phase}' could not be checked, so more may show once this is fixed",
}
TEMPLATES = _EXPORT | _LOWER | _LOAD | _RUN | _CHECK
