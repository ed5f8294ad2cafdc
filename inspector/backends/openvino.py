"""Intel's OpenVINO."""

from inspector.backends.record import Backend, Numerics

# It picks its precision when it loads: float16 on a GPU, an NPU or an Arm CPU, bfloat16 on a recent Xeon.
BACKEND = Backend("OpenvinoBackend", Numerics(fixed_point=True))
