"""The members of divisor.h's `Divisor`."""


def reciprocal(value: int, bits: int = 32) -> tuple[int, int, int]:
    """With Granlund and Montgomery's multiplier and shift, exact for dividends whose top bit is clear."""
    shift = (value - 1).bit_length()
    multiplier = -(-(1 << bits - 1 + shift) // value)
    return value, multiplier, shift if bits == 64 else 31 + shift
