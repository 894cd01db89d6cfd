import subprocess
import sys

import openpyxl
import pytest

from burnish.files import images, rows

RLIMIT_SCRIPT = """
import resource, sys
from burnish.errors import BurnishError
from burnish.files.images import read_image
from burnish.files.tables import read_numbers, read_table

resource.setrlimit(resource.RLIMIT_DATA, (1_000_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30,) * 2)
for path in sys.argv[1:]:
    for reader in [read_image] if path.endswith(".pgm") else [read_table, read_numbers]:
        try:
            reader(path)
        except BurnishError as error:
            print(error)
"""


@pytest.mark.integration
@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_oversized_files_are_refused_within_rlimits(tmp_path):
    for name, limit in ("heavy.csv", rows.MAX_BYTES), ("heavy.pgm", images.MAX_BYTES):
        with (tmp_path / name).open("wb") as file:
            file.truncate(limit + 1)
    (tmp_path / "long.csv").write_text("1,2\n" * (rows.MAX_ROWS + 1))
    (tmp_path / "wide.csv").write_text("10," * rows.MAX_CELLS + "1\n")
    (tmp_path / "wide.txt").write_text("10 " * rows.MAX_CELLS + "1\n")
    (tmp_path / "vast.pgm").write_bytes(b"P5 90000 90000 255\n")
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "stray.xlsx")

    command = [sys.executable, "-c", RLIMIT_SCRIPT, *tmp_path.iterdir()]
    completed = subprocess.run(command, capture_output=True, text=True, check=True)
    refusals = completed.stdout.splitlines()
    assert len(refusals) == 12
    assert all("exceeds the limit" in line for line in refusals)
