import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.errors import BurnishError
from burnish.profile.reading import Layout, read_profiles

X = np.linspace(-3.5, 3.5, 15)
Z = (np.sqrt(25 - X**2) + X / 7).round(4)


def format_columns(*columns, header=None, delimiter=","):
    rows = [
        delimiter.join(map(str, row)) for row in zip(*np.broadcast_arrays(*columns), strict=True)
    ]
    return "\n".join([header, *rows] if header else rows) + "\n"


def format_row(*cells):
    return ",".join(map(str, cells)) + "\n"


@pytest.fixture
def read_text(tmp_path):
    def parse_text(text, **layout):
        (path := tmp_path / "scan.csv").write_text(text)
        return read_profiles(path, Layout(**layout))

    return parse_text


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        (format_columns(X, Z), {}),
        (format_columns(X, Z, header="x,y"), {}),
        (format_columns(Z, X, header="Height [mm],X [mm]"), {}),
        (format_columns(X * 1000, Z * 1000, header="x_um,z_um"), {}),
        (format_columns(X, Z, delimiter=";", header="X;Z").replace(".", ","), {}),
        (format_columns(X, Z, delimiter="\t"), {}),
        (format_columns(X, Z, X > 0, header="x,z,valid"), {}),
        (format_columns("2027-01-02 10:00", X, Z, header="time,x,z"), {}),
        (format_columns(X, Z, 1 * (X > 0)), {}),
        (format_columns(X, 2.5, Z), {}),
        (format_columns(X, Z / 3, Z), {"columns": ("x", "-", "z")}),
        (format_columns(Z), {"pitch_mm": 0.5}),
        (format_row(*Z), {"pitch_mm": 0.5}),
        (format_row(*X) + format_row(*Z), {}),
    ],
)
def test_single_profile_layouts(read_text, text, layout):
    [profile] = read_text(text, **layout)
    assert profile.x_mm - profile.x_mm[0] == pytest.approx(X - X[0])
    assert profile.z_mm == pytest.approx(Z)


GOCATOR = "Info\nCSV Version,Sensor Count\n2,1\nEnd\n\n"


@pytest.mark.parametrize(
    ("text", "expected_y"),
    [
        (format_columns(X, 0.5, Z) + format_columns(X, 1.5, Z + 1), [0.5, 1.5]),
        (format_columns(X, 7, Z, header="x,y,z") + format_columns(X, 3, Z + 1), [7, 3]),
        (
            format_columns(X, X / 100, Z, header="x,y,z") + format_columns(X, X / 100 + 1, Z + 1),
            [-0.035, 0.965],
        ),
        (format_columns(1, X, Z, header="profile,x,z") + format_columns(2, X, Z + 1), [None, None]),
        (format_row(*X) + format_row(*Z) + format_row(*Z + 1), [None, None]),
        (format_row("", *X) + format_row(4, *Z) + format_row(5, *Z + 1), [4, 5]),
        (
            f"{GOCATOR}Profile\n"
            + format_row("Frame", "Y", "Axis", *X)
            + format_row(1, 4, "Z", *Z)
            + format_row(1, 4, "I", *X)
            + format_row(2, 5, "Z", *Z + 1)
            + "End\n",
            [4, 5],
        ),
        (
            f"{GOCATOR}RawProfile\n"
            + format_row("Frame", "Axis", *range(15))
            + "".join(format_row(n, "X", *X) + format_row(n, "Z", *Z + n) for n in (0, 1))
            + "End\n",
            [None, None],
        ),
    ],
)
def test_multiple_profile_layouts(read_text, text, expected_y):
    profiles = read_text(text)
    assert [profile.y_mm for profile in profiles] == pytest.approx(expected_y)
    for offset, profile in enumerate(profiles):
        assert profile.x_mm == pytest.approx(X)
        assert profile.z_mm == pytest.approx(Z + offset)


@pytest.mark.parametrize("marker", ["", "nan", "NaN", "-32.768", "-99999.9999", "-999.999", "77"])
def test_missing_point_keeps_its_index(read_text, marker):
    [profile] = read_text(format_columns(X, [*Z[:3], marker, *Z[4:]], header="x,z"), missing=[77])
    assert np.flatnonzero(np.isnan(profile.z_mm)).tolist() == [3]


@pytest.mark.parametrize("text", ["", "\n", "x,z\n", "x,z\n1,\n2,\n", "x,z\n1,nan\n"])
def test_file_without_heights_gives_no_valid_points(read_text, text):
    [profile] = read_text(text)
    assert not np.isfinite(profile.z_mm).any()


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        (format_columns(X, Z / 3, Z), "--columns"),
        (format_row(*Z) + format_row(*Z), "--pitch-mm"),
        (format_columns(X, [*Z[:-1], "oops"], header="x,z"), "row 16.*oops"),
        (f"{GOCATOR}Part\n" + format_row("Y\\X", *X) + format_row(1, *Z), "without an End row"),
        (GOCATOR, "no profile"),
    ],
)
def test_ambiguous_file_raises(read_text, text, remedy):
    with pytest.raises(BurnishError, match=remedy):
        read_text(text)


def test_npy_arrays(tmp_path):
    path, points = tmp_path / "scan.npy", np.c_[X, Z]
    for array, count in (
        (points, 1),
        (points.T, 1),
        (np.float32([points, points]), 2),
        ([points.T] * 3, 3),
    ):
        np.save(path, array)
        assert [p.z_mm for p in read_profiles(path)] == [pytest.approx(Z)] * count
    np.save(path, np.array([{"pickled": 1}]))
    with pytest.raises(BurnishError, match=r"scan\.npy"):
        read_profiles(path)


def test_real_gocator_exports(data):
    surface = read_profiles(data / "profile/exports/gocator-surface.csv")
    assert (len(surface), len(surface[0].x_mm), surface[0].y_mm) == (428, 452, -63.6)
    assert np.isnan(surface[0].z_mm).all()
    assert np.isfinite(surface[200].z_mm).sum() > 100
    cloud = read_profiles(data / "profile/exports/gocator-xyz.csv")
    assert sum(len(profile.z_mm) for profile in cloud) == 35_360
    assert np.nanmin(np.concatenate([profile.z_mm for profile in cloud])) > -32


CELLS = st.sampled_from(["", "x", "y", "z", "1", "2", "-0.5", "nan", "1e400", "End", "Axis", "Z"])


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(["", GOCATOR]), st.integers(1, 14), st.lists(CELLS, max_size=60))
def test_arbitrary_table_parses_or_raises_one_line(tmp_path_factory, start, width, cells):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(
        start + "".join(format_row(*cells[index : index + width]) for index in range(0, 60, width))
    )
    try:
        assert all(p.x_mm.shape == p.z_mm.shape for p in read_profiles(path))
    except BurnishError as error:
        assert "any.csv" in str(error)
        assert "\n" not in str(error)


def test_text_profile_ids(tmp_path):
    (path := tmp_path / "named.csv").write_text("section,x,z\nB,0,1\n,1,2\nA,0,3\nA,1,\n")
    assert [profile.z_mm[0] for profile in read_profiles(path)] == [1, 3]


def test_full_width_bracket_units(tmp_path):
    (path := tmp_path / "um.csv").write_text(
        "X \uff08um\uff09,Z \uff08um\uff09\n500,250\n", "utf-8"
    )
    assert read_profiles(path)[0].z_mm.tolist() == [0.25]


def test_x_column_is_not_used_as_heights(tmp_path):
    (path := tmp_path / "no-z.csv").write_text("profile,x\n1,0\n1,1\n1,2\n")
    with pytest.raises(BurnishError, match="no column contains heights"):
        read_profiles(path)
