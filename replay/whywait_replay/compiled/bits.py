"""Sets of small numbers, as the bits of a 64-bit word."""

from numba.cpython.unsafe.numbers import leading_zeros
from numba.extending import overload

from whywait_replay.compiled.jit import compiled

WORD = 63  # bits used in a word: the sign bit stays clear


def highest_bit(word: int) -> int:
    return int(word).bit_length() - 1


@overload(highest_bit)
def _highest_bit(word):  # type: ignore[no-untyped-def]
    return lambda word: 63 - leading_zeros(word)  # a loop costs a replay 2% to 33%


@compiled
def lowest_bit(word: int) -> int:
    return highest_bit(word & -word)
