"""Mutable buffers."""

_SHARE = "Lower with MemoryPlanningPass(share_mutable_buffers=True)"
_INITIALIZE = "Lower with InitializedMutableBufferPass, or set the buffer in the model"

TEMPLATES = {
    "buffer": "the buffer {names}",
    "buffers": "the buffers {names}",
    "buffer_reset": "The device reset {buffers} between runs, as loading the method again does",
    "started_with_zeros": "The device started with zeros in {buffers}, not with the initial value. "
    + _INITIALIZE,
    "lost_initial_value": "The device did not start with the initial value of {buffers}. " + _INITIALIZE,
    "initial_value_at_risk": "The program loses the initial value of {buffers}: a mutated buffer starts with "
    "whatever is in memory, and here it is not zero in the model. " + _INITIALIZE,
    "unshared_buffer": "Method {reader!r} did not see what {writer!r} wrote to {buffers}. " + _SHARE,
    "shared_by_accident": "Methods {first!r} and {second!r} do not really share {buffers}: what one writes "
    "reaches the other only where their memory overlaps by accident. " + _SHARE,
    "unsure_buffer": "The device seems to have had other values in {buffers} than this dump's runs wrote "
    "there. Perhaps it ran before the dump began, the buffer was never initialized, or another method "
    "overwrote it. Otherwise the nodes that read it are wrong. Trace a freshly loaded program from its first "
    "run",
}
