import shapely

from burnish.cleaning.error_box import ErrorBox


def test_positions_hitting_concave_and_convex_shapes():
    concave, convex = (
        shapely.box(0, 0, 10, 10) - shapely.box(2, 2, 10, 10),
        shapely.box(20, 0, 21, 1),
    )
    positions = ErrorBox((0, -1), (3, 0)).find_positions_hitting(concave | convex)
    expected = shapely.box(-3, 0, 10, 11) - shapely.box(2, 3, 10, 11) | shapely.box(17, 0, 21, 2)
    assert positions.equals(expected)


def test_contradictory_bounds_are_spanned_and_consistent_ones_intersected():
    first, second = ErrorBox((-2, -2), (-1, 1)), ErrorBox((1, 0), (3, 4))
    assert first.intersect_with(second) == second.intersect_with(first) == ((-2, 0), (3, 1))
