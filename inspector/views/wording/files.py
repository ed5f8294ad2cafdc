"""What the readers noticed about the files."""

TEMPLATES = {
    "other_identifier": "{file} has the identifier {found}, not {known}. It is read as {known}, which may "
    "be wrong",
    "newer_schema": "{file} has schema version {version}. It is read as far as version {known} goes; "
    "anything newer is left out",
    "newer_record": "{file} has a newer format than this release knows, and is read as far as it is "
    "understood",
    "newer_graphs": "{file} has graphs in a newer schema, which are read as far as they are understood",
    "newer_values": "{file} has values of a newer kind ({kind}), which are left out",
    "newer_test_values": "{file} has test values of a newer kind ({kind}), which are left out",
    "skipped_member": "{file} has a member that was skipped: {cause}",
    "several_chains": "Method '{method}' of {file} has {count} chains. Only the first is read",
    "bytes_after_dump": "{file} has {count:#byte} after the dump's end, which are ignored",
    "repaired_dump": "{file} was repaired from the program. The runtime corrupts a dump when it logs a dtype "
    "such as float16",
    "unused_file": "{file} is not used: it is no record, dump, debug buffer, program or file of tensors",
    "unused_buffer": "{file} is not used: it is of no known format, and no dump has it as its debug buffer",
    "unused_inputs": "{file} looks like inputs, and is not used: {reason}",
    "overridden_inputs": "{file} is not used, because {--inputs|inputs=} gives the inputs",
    "output_without_input": "{file} is not used: no input_N.pt has its number",
    "unknown_construct": "{op} is a form of control flow that this release does not know",
    "unknown_construct_ran": "{record} cannot be compared with a run: {construct}, at {place}. Upgrade "
    "etinspect, or write that part with cond, map or scan",
}
