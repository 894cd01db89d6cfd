import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from burnish.errors import BurnishError
from burnish.storage.key_value_file import KeyValueFile

KILLED_WRITER = """
import os, pathlib, signal, sys
from burnish.storage.key_value_file import KeyValueFile
file = KeyValueFile(pathlib.Path(sys.argv[1]))
for number in range(150):  # Past a checkpoint.
    file.write_value(str(number % 3), b"%d" % number)
file.delete_keys(["0"])
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.integration
def test_changes_survive_a_kill(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "a.sqlite"])
    with closing(KeyValueFile(tmp_path / "a.sqlite")) as file:
        assert file.read_all() == {"1": b"148", "2": b"149"}


def test_reading_creates_no_file(tmp_path):
    assert KeyValueFile(tmp_path / "a.sqlite").read_value("key") is None
    assert not list(tmp_path.iterdir())


def test_write_after_deletion_raises_or_reaches_a_new_file(tmp_path):
    (directory := tmp_path / "state").mkdir()
    with closing(KeyValueFile(directory / "a.sqlite")) as file:
        file.write_value("old", b"1")
        shutil.rmtree(directory)
        with pytest.raises(BurnishError, match=r"a\.sqlite"):
            file.write_value("new", b"2")
        directory.mkdir()
        file.write_value("new", b"3")
        with closing(KeyValueFile(file.path)) as reader:
            assert reader.read_all() == {"new": b"3"}
