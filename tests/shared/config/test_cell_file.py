import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from tools.testbed.cells import write_cell

VALID_CELL = """name = "lathe-1"
[services]
recorder = 1
camera-capture = 1
[cameras.top]
kind = "folder"
folder = "photos"
"""


def test_paths_are_relative_to_the_file(tmp_path):
    cell = read_cell(write_cell(tmp_path, VALID_CELL))
    assert (cell.state, cell.cameras["top"].folder) == (tmp_path / "state", tmp_path / "photos")


def test_bom_and_crlf_are_accepted(tmp_path):
    windows = tmp_path / "windows.toml"
    windows.write_text(VALID_CELL, "utf-8-sig", newline="\r\n")
    assert read_cell(windows) == read_cell(write_cell(tmp_path, VALID_CELL))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (VALID_CELL + "rate_hertz = 3", "cameras.top.rate_hertz is not a known key"),
        (VALID_CELL + 'rate_hz = "3"', "cameras.top.rate_hz is '3'"),
        (VALID_CELL + "rate_hz = nan", "cameras.top.rate_hz is nan"),
        (VALID_CELL + "rate_hz = 3,5", "not valid TOML"),
        (VALID_CELL + 'recipe = "fine"', "'fine', but no"),
        (VALID_CELL.replace('"folder"', '"webcam"'), "'webcam'"),
        (VALID_CELL.replace("lathe-1", "lathe/#"), "name is 'lathe/#'"),
        (VALID_CELL.replace("camera-capture", "camera"), "unknown service services.camera"),
        (VALID_CELL.replace("recorder = 1", ""), "recorder = 1"),
        ("", "name is missing"),
    ],
)
def test_invalid_key_is_reported_in_one_line(burnish, tmp_path, text, cause):
    result = burnish("check", write_cell(tmp_path, text))
    (line,) = result.err.splitlines()
    assert result.status == 1 and "cell.toml" in line and cause in line


def test_check_reports_all_failures(burnish, tmp_path, broker, influxd):
    path = write_cell(tmp_path, VALID_CELL, broker, influxd)
    influxd.kill()
    result = burnish("check", path, "--json")
    failures = {row["check"]: row["finding"] for row in result.rows if not row["ok"]}
    assert result.status == 1 and failures.keys() == {"recorder", "camera-capture"}
    assert "InfluxDB" in failures["recorder"] and "photos" in failures["camera-capture"]
    influxd.start()
    (tmp_path / "photos").mkdir()
    assert burnish("check", path).status == 0


def test_missing_cell_file_error_names_the_remedy(tmp_path):
    with pytest.raises(BurnishError, match=r"cell\.toml: No such file.*burnish init"):
        read_cell(tmp_path / "cell.toml")
