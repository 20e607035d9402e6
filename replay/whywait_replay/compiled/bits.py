"""Sets of small numbers, as the bits of a 64-bit word."""

from typing import Any

from numba import types
from numba.extending import intrinsic, overload

from whywait_replay.compiled.jit import compiled

WORD = 63  # bits used in a word: the sign bit stays clear


@intrinsic
def _leading_zeros(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctlz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), generate


def highest_bit(word: int) -> int:
    return int(word).bit_length() - 1


@overload(highest_bit)
def _highest_bit(word):  # type: ignore[no-untyped-def]
    return lambda word: 63 - _leading_zeros(word)


@compiled
def lowest_bit(word: int) -> int:
    return highest_bit(word & -word)
