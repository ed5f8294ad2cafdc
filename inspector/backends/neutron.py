"""NXP's Neutron. It times its operators on a clock of its own."""

from inspector.backends.record import BACKEND_TICKS, Backend, Reading

BACKEND = Backend(
    "NeutronBackend",
    read_event=lambda event: Reading("value" if event.starts_at_zero else "own clock", BACKEND_TICKS),
    library="executorch_delegate_neutron",
)
