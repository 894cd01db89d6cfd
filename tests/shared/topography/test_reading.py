import sys

import numpy as np
import pytest

from burnish.errors import BurnishError
from burnish.topography import measure_topography, read_topography

# Each file's shape, missing point count and root mean square height in µm, from other readers.
FILES = {
    "zygo-microscope.dat": ((480, 640), 0, 0.0752882),
    "digital-surf.sur": ((484, 563), 117, 0.0175179),
    "alicona.al3d": ((296, 200), 0, 7.688266),
    "dektak.opdx": ((3001,), 0, 0.00530751),
    "dektak-opdx.txt": ((3001,), 0, 0.00530751),
    "sdf/input_iso2_ascii.sdf": ((20, 30), 1, 0.172996),
    "sdf/mm11_iso1_ascii_int32.sdf": ((20, 30), 1, 0.172996),
    "sdf/mm11_iso1_binary_int32.sdf": ((20, 30), 1, 0.172996),
    "sdf/mm11_iso2_ascii_binary64.sdf": ((20, 30), 1, 0.172996),
    "sdf/mm11_iso2_binary_binary64.sdf": ((20, 30), 1, 0.172996),
    "sdf/bcr1_profile_ascii.sdf": ((128,), 4, 0.720367),
    "x3p/surface_binary.x3p": ((150, 200), 180, 0.540540),
    "x3p/surface_xml.x3p": ((150, 200), 180, 0.540540),
    "x3p/profile_binary.x3p": ((256,), 0, 0.722289),
}


@pytest.mark.parametrize("name", FILES)
def test_heights_match_other_readers(data, name):
    shape, missing_count, rms_um = FILES[name]
    topography = read_topography(data / "topography" / name)
    assert topography.heights_um.shape == shape
    assert np.isnan(topography.heights_um).sum() == missing_count
    result = measure_topography(topography, cutoff_mm=0, form="none")
    assert (result.sq_um or result.rq_um) == pytest.approx(rms_um, rel=1e-5)


def test_mitutoyo_gives_its_printed_values(data):
    result = measure_topography(data / "topography" / "mitutoyo-surftest.xlsx")
    printed = {"ra_um": 3.308, "rq_um": 3.959, "rz_um": 18.485, "rp_um": 8.244, "rv_um": 10.240}
    printed |= {"rt_um": 22.233, "rsk": -0.144, "rku": 2.463}
    assert {name: round(getattr(result, name), 3) for name in printed} == printed
    assert (result.standard, result.cutoff_mm, result.section_count) == ("ISO 4287", 2.5, 4)


def test_dektak_gives_its_printed_values(data):
    result = measure_topography(data / "topography" / "dektak.csv")
    lengths_um = [round(value, 5) for value in (result.ra_um, result.rq_um, result.rz_um)]
    assert (*lengths_um, round(result.rsk, 2)) == (0.00525, 0.01143, 0.04917, 6.96)


@pytest.mark.parametrize(
    ("name", "ra_um", "rz_um"),
    [("Bu", 8.221457, 29.411216684738605), ("Luftpresser", 0.305976, 2.674442617015665)],
)
def test_smd_gives_the_published_values(data, name, ra_um, rz_um):
    result = measure_topography(
        data / "topography" / f"{name}_1_56_ak.smd", cutoff_mm=0, form="none"
    )
    assert result.ra_um == pytest.approx(ra_um, abs=1e-6)
    assert result.rz_um == pytest.approx(rz_um, abs=1e-9)


@pytest.mark.parametrize(
    "name",
    [
        *(name for name in FILES if not name.endswith(".txt")),
        *("mitutoyo-surftest.xlsx", "dektak.csv", "Bu_1_56_ak.smd"),
    ],
)
@pytest.mark.parametrize("fraction", [0, 0.002, 0.4])
def test_truncated_file_is_an_error_that_names_it(data, tmp_path, name, fraction):
    content = (data / "topography" / name).read_bytes()
    path = tmp_path / name.rpartition("/")[2]
    path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(BurnishError, match=r"truncated|empty") as raised:
        read_topography(path)
    assert str(raised.value).startswith(str(path))
    assert raised.value.code == "unreadable_file"


@pytest.mark.parametrize("byte_count", [8, 14, 21])
def test_dektak_without_its_last_bytes_is_an_error(data, tmp_path, byte_count):
    content = (data / "topography" / "dektak.csv").read_bytes()
    (path := tmp_path / "dektak.csv").write_bytes(content[:-byte_count])
    with pytest.raises(BurnishError, match="truncated"):
        read_topography(path)


def test_changed_smd_fails_its_checksum(data, tmp_path):
    content = (data / "topography" / "Bu_1_56_ak.smd").read_bytes()
    (path := tmp_path / "changed.smd").write_bytes(content.replace(b"-8.383", b"-9.383", 1))
    with pytest.raises(BurnishError, match="checksum"):
        read_topography(path)


def test_missing_extra_is_named(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "SurfaceTopography", None)
    with pytest.raises(BurnishError, match=r"burnish\[instruments\]"):
        read_topography(data / "topography" / "alicona.al3d")


@pytest.mark.parametrize(
    "text",
    [
        "x_mm,z_um\n0,1\n0.001,2\n0.002,\n0.003,4\n",
        "Height (nm);Position (µm)\n1000;0\n2000,0;1\n;2\n4000;3\n",
        "x_mm,z_um\n0.003,1\n0.002,2\n0.001,nan\n0,4\n",
    ],
)
def test_table_is_converted_to_micrometres(tmp_path, text):
    (path := tmp_path / "trace.csv").write_text(text)
    topography = read_topography(path)
    np.testing.assert_allclose(topography.heights_um, [1, 2, np.nan, 4])
    assert topography.step_x_um == pytest.approx(1)


def test_text_column_is_ignored(tmp_path):
    (path := tmp_path / "trace.csv").write_text("x_mm,z_um,note\n0,1,start\n0.001,2,end\n")
    assert read_topography(path).heights_um.tolist() == [1, 2]


def test_omitted_rows_become_missing_points(tmp_path):
    rows = "".join(f"{index},{index % 7}\n" for index in range(40) if not 10 <= index < 15)
    (path := tmp_path / "trace.csv").write_text(f"x_um,z_um\n{rows}")
    assert np.flatnonzero(np.isnan(read_topography(path).heights_um)).tolist() == [*range(10, 15)]


def test_table_with_y_is_a_map(tmp_path):
    (path := tmp_path / "map.csv").write_text("x_um,y_um,z_um\n0,0,1\n2,0,2\n0,5,3\n")
    topography = read_topography(path)
    np.testing.assert_array_equal(topography.heights_um, [[1, 2], [3, np.nan]])
    assert topography.steps_um == (5, 2)


def test_table_without_units_needs_them(tmp_path):
    (path := tmp_path / "trace.txt").write_text("0 1\n0.001 2\n0.002 3\n")
    with pytest.raises(BurnishError, match="no units"):
        read_topography(path)
    assert read_topography(path, units=("mm", "nm")).heights_um[-1] == pytest.approx(0.003)
