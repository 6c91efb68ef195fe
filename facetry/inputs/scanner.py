"""Cuts lines into cells, and reads the short numbers among them in the same pass."""

import numba
import numpy as np
from numpy.typing import NDArray

from facetry.kernels import const, kernel

_LINE_END, _SPACE, _PLUS, _MINUS, _ZERO, _NINE, _LOWER_E, _UPPER_E = b"\n +-09eE"
# A float64 holds these exactly, so that their product or quotient is the nearest to the decimal (Clinger, 1990).
_MOST_DIGITS = 15
_POWERS = np.array([float(10**power) for power in range(23)])


@kernel(
    (const(numba.uint8[::1]), numba.int64, numba.int64, numba.float64[:, ::1], numba.int32[:, :, ::1]), is_exact=True
)
def scan_cells(
    codes: NDArray[np.uint8], separator: int, mark: int, numbers: NDArray[np.float64], bounds: NDArray[np.int32]
) -> bool:
    """Whether the lines in `codes`, which each have their end, are all full rows. Quotes mean nothing here.

    Fills in each cell's value in `numbers` (lines, width), or NaN unless it is a short number, and its start and stop
    in `bounds` (lines, width, 2). Its helpers are inner functions, as numba counts references on each call of others.
    """

    def code(at: int) -> int:
        return int(codes[np.uint64(at)])  # An unsigned index needs no test for wrapping around.

    def digits(at: int, value: int) -> tuple[int, int]:
        """`value` with the digits from `at` on appended, and the place after them. Too many make it overflow."""
        while _ZERO <= code(at) <= _NINE:
            value = 10 * value + code(at) - _ZERO
            at += 1
        return value, at

    def sign(at: int) -> tuple[int, int]:
        """1 or -1, and the place after the sign, if there is one."""
        is_negative = code(at) == _MINUS
        return 1 - 2 * is_negative, at + (is_negative | (code(at) == _PLUS))

    lines, width = numbers.shape
    at = 0
    for line in range(lines):
        for column in range(width):
            while code(at) == _SPACE:
                at += 1
            bounds[line, column, 0] = at
            factor, start = sign(at)
            mantissa, at = digits(start, 0)
            count = at - start
            exponent = 0
            if code(at) == mark:
                start = at + 1
                mantissa, at = digits(start, mantissa)
                count += at - start
                exponent = start - at
            is_short = 0 < count <= _MOST_DIGITS
            if code(at) == _LOWER_E or code(at) == _UPPER_E:
                direction, start = sign(at + 1)
                power, at = digits(start, 0)
                is_short &= 0 < at - start <= _MOST_DIGITS
                exponent += direction * power
            while code(at) != separator and code(at) != _LINE_END:
                is_short &= code(at) == _SPACE
                at += 1
            bounds[line, column, 1] = at
            if is_short and abs(exponent) < len(_POWERS):
                scale = _POWERS[np.uint64(abs(exponent))]
                numbers[line, column] = factor * (mantissa / scale if exponent < 0 else mantissa * scale)
            else:
                numbers[line, column] = np.nan
            while code(at) == _SPACE and (code(at + 1) == _SPACE or code(at + 1) == _LINE_END):
                at += 1  # A run of spaces is one separator.
            if (code(at) == _LINE_END) != (column == width - 1):
                return False
            at += 1
    return True
