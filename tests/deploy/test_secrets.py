"""A password in a URL reaches no output, log, status or support bundle."""

import json
import subprocess
import zipfile

import pytest

from burnish.config.cell import read_cell
from burnish.config.version import read_configuration
from tools.testbed.cells import BURNISH, wait_until
from tools.testbed.servers import Influxd, find_free_port

PASSWORD = "hunter2"
CELL_FILE = """\
name = "line"
services = {{ recorder = 1, camera-capture = 1 }}
influxdb.url = "http://admin:{password}@127.0.0.1:{port}"
cameras.top = {{ kind = "opencv", source = "rtsp://admin:{password}@127.0.0.1:{port}/1" }}
cameras.side = {{ kind = "opencv", source = "http://127.0.0.1:{port}/1?key={password}" }}
"""


@pytest.fixture
def cell_file(tmp_path):
    path = tmp_path / "cell.toml"
    path.write_text(CELL_FILE.format(password=PASSWORD, port=find_free_port()))
    return path


def read_bundle(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def test_running_cell_reveals_no_password(cell_file, broker, burnish, tmp_path):
    cell_file.write_text(cell_file.read_text() + broker.toml)
    log_path, bundle_path = tmp_path / "up.log", tmp_path / "bundle.zip"
    with (
        log_path.open("w") as log,
        subprocess.Popen([*BURNISH, "up", cell_file], stderr=log) as process,
    ):
        try:
            wait_until(lambda: all(map(log_path.read_text().count, ["InfluxDB at", "rtsp://"])))
            check = burnish("check", cell_file)
            assert burnish("support", cell_file, "--out", bundle_path).status == 0
        finally:
            process.terminate()
    bundle = read_bundle(bundle_path)
    statuses = json.loads(bundle["health.json"])["services"]
    assert all(status["problem"] for status in statuses) and len(statuses) == 2
    assert "InfluxDB at" in bundle["logs/recorder.log"] and "InfluxDB at" in check.out
    assert PASSWORD not in "".join([log_path.read_text(), check.out, check.err, *bundle.values()])


@pytest.mark.integration
@pytest.mark.parametrize("url", [f"admin:{PASSWORD}@host", f"ftp://admin:{PASSWORD * 12}@host"])
def test_invalid_cell_file_reveals_no_secret(url, burnish, tmp_path):
    (path := tmp_path / "cell.toml").write_text(f'name = "line"\ninfluxdb.url = "{url}"\n')
    for name, text in {"secrets/line": "0123abcd\n", "state/logs/up.log": "got 0123abcd"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert burnish("support", path, "--out", tmp_path / "bundle.zip").status == 0
    bundle = read_bundle(tmp_path / "bundle.zip")
    assert "influxdb.url" in bundle["configuration.json"]
    assert PASSWORD not in bundle["configuration.json"] + burnish("check", path).err
    assert bundle["logs/up.log"] == "got [secret]"


def test_restored_cell_file_is_private_and_stays_so(cell_file, burnish, tmp_path):
    backup_path, restored_path = tmp_path / "backup.zip", tmp_path / "restored" / "cell.toml"
    assert burnish("backup", cell_file, "--out", backup_path).status == 0
    assert burnish("restore", restored_path, backup_path).status == 0
    assert burnish("init", restored_path.parent, "--port", 18831, "--compose").status == 0
    assert restored_path.stat().st_mode & 0o777 == 0o600


@pytest.mark.integration
def test_successful_check_reveals_no_password(broker, burnish, tmp_path):
    with Influxd(tmp_path) as influxd:
        url = influxd.url.replace("//", f"//admin:a '{PASSWORD}@")
        text = f'name = "line"\nservices.recorder = 1\ninfluxdb.url = "{url}"\n'
        (path := tmp_path / "cell.toml").write_text(text + broker.toml)
        output = burnish("check", path).out
    assert "InfluxDB responds" in output and PASSWORD not in output


@pytest.mark.parametrize(
    "line",
    [
        *(
            f'cameras.top = {{ kind = "opencv", source = "{prefix}admin:{PASSWORD}@host/1" }}'
            for prefix in ("RTSP://", " rtsp://", "rtsp:/", "")
        ),
        f'influxdb = "http://admin:a {PASSWORD}@host"',
        f'cameras.top = "rtsp://admin:{PASSWORD * 12}@host"',
    ],
)
def test_mistyped_url_is_rejected_without_its_password(line, burnish, tmp_path):
    (path := tmp_path / "cell.toml").write_text(f'name = "line"\n{line}\n')
    result = burnish("parts", path)
    assert line.split()[0] in result.err and PASSWORD not in result.err


@pytest.mark.parametrize("suffix", [f"?user=me@plant&key={PASSWORD}", f"password={PASSWORD}"])
def test_recorded_configuration_has_no_password(suffix, tmp_path):
    camera = f'cameras.top = {{ kind = "opencv", source = "rtsp://host/{suffix}" }}'
    (path := tmp_path / "cell.toml").write_text(f'name = "line"\n{camera}\n')
    assert PASSWORD not in str(read_configuration(read_cell(path)).settings)
