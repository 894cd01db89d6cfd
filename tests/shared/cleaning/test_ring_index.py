import shapely

from burnish.cleaning.ring_index import RingIndex


def test_selection_equals_geometry_within_bounds_only():
    holes = shapely.union_all([shapely.Point(x, 5).buffer(2) for x in range(5, 50, 10)])
    geometry = (shapely.box(0, 0, 50, 10) - holes) | shapely.box(14, 4, 16, 6)
    index, window = RingIndex(geometry), shapely.box(6, 0, 15, 8)
    near = index.select_near(window.bounds)
    assert (near & window).equals(geometry & window)
    assert sorted(shapely.get_num_interior_rings(shapely.get_parts(near))) == [0, 2]
    assert index.select_near((60, 0, 70, 10)).is_empty
    assert RingIndex(shapely.Polygon()).select_near(window.bounds).is_empty
