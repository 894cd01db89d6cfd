"""Linear least squares with up to five unknowns, in tuples that the compiler keeps in registers.

A row holds five coefficients and a residual. The Gram matrix is the sum of the rows' outer
products. Only its upper triangle is read, so the lower one is optimised away.
"""

from burnish.profile.kernel import inline_kernel

Row = tuple[float, float, float, float, float, float]
Gram = tuple[Row, Row, Row, Row, Row, Row]

EMPTY_GRAM: Gram = ((0.0,) * 6,) * 6


@inline_kernel
def _add_scaled(total: Row, row: Row, scale: float) -> Row:
    return (
        total[0] + scale * row[0],
        total[1] + scale * row[1],
        total[2] + scale * row[2],
        total[3] + scale * row[3],
        total[4] + scale * row[4],
        total[5] + scale * row[5],
    )


@inline_kernel
def add_row(gram: Gram, row: Row, weight: float) -> Gram:
    """Return `gram` plus `weight` times the outer product of `row` with itself."""
    return (
        _add_scaled(gram[0], row, weight * row[0]),
        _add_scaled(gram[1], row, weight * row[1]),
        _add_scaled(gram[2], row, weight * row[2]),
        _add_scaled(gram[3], row, weight * row[3]),
        _add_scaled(gram[4], row, weight * row[4]),
        _add_scaled(gram[5], row, weight * row[5]),
    )


@inline_kernel
def _eliminate(gram: Gram, row: Row, pivot: float) -> tuple[Gram, Row]:
    """Return the Schur complement of `pivot`, and its `row` divided by minus the pivot."""
    scale = -1 / max(pivot, 0.0)
    return add_row(gram, row, scale), _add_scaled(EMPTY_GRAM[0], row, scale)


@inline_kernel
def solve_normal_equations(
    gram: Gram, unknown_count: int
) -> tuple[tuple[float, float, float, float, float], float]:
    """Return the solution that minimises the residuals, and their sum of squares at it.

    `unknown_count` is 5, or 3 to fix the last two at 0. A singular system's solution is not finite.
    """
    gram, row0 = _eliminate(gram, gram[0], gram[0][0])
    gram, row1 = _eliminate(gram, gram[1], gram[1][1])
    gram, row2 = _eliminate(gram, gram[2], gram[2][2])
    x3 = x4 = 0.0
    if unknown_count > 3:
        gram, row3 = _eliminate(gram, gram[3], gram[3][3])
        gram, row4 = _eliminate(gram, gram[4], gram[4][4])
        x4 = row4[5]
        x3 = row3[5] + row3[4] * x4
    x2 = row2[5] + row2[4] * x4 + row2[3] * x3
    x1 = row1[5] + row1[4] * x4 + row1[3] * x3 + row1[2] * x2
    x0 = row0[5] + row0[4] * x4 + row0[3] * x3 + row0[2] * x2 + row0[1] * x1
    return (x0, x1, x2, x3, x4), max(gram[5][5], 0.0)
