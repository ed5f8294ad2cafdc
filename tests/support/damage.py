"""Damage for property-based tests: bytes and words overwritten anywhere in a file."""

from hypothesis import strategies as st

_AWKWARD = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\4\0\0\0", b"\0\0\1\0"]
DAMAGE = st.lists(
    st.tuples(st.integers(0, 2**32), st.sampled_from(_AWKWARD) | st.binary(min_size=1, max_size=4)),
    min_size=1,
    max_size=4,
)


def damaged(content, damage):
    changed = bytearray(content)
    for position, replacement in damage:
        # Hypothesis favors small numbers; the multiplier spreads them over the file.
        position = position * 2654435761 % (len(content) - 4)
        position -= position % len(replacement)
        changed[position : position + len(replacement)] = replacement
    return bytes(changed)
