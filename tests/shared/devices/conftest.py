import pytest

from burnish.devices.directory_events import DirectoryEvents
from tests.support.watched_directory import WatchedDirectory


@pytest.fixture
def local_directory(tmp_path):
    watched = WatchedDirectory(tmp_path / "images")
    yield watched
    watched.close()


@pytest.fixture(params=["local", "share"])
def directory(request, local_directory, monkeypatch):
    """A network share is simulated by discarding the notifications."""
    if request.param == "share":
        monkeypatch.setattr(DirectoryEvents, "dispatch", lambda *_: None)
    return local_directory
