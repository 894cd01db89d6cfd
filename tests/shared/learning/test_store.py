import pytest

from burnish.errors import BurnishError
from burnish.learning.file_cache import FileCache
from burnish.learning.model_file import Card, read_model, write_model
from burnish.learning.store import ModelCache


def test_file_cache_reloads_only_a_changed_file(tmp_path):
    path, loaded_paths = tmp_path / "value.txt", []
    cache = FileCache(lambda path: loaded_paths.append(path) or path.read_text())
    path.write_text("first")
    assert (cache.get(path), cache.get(path), len(loaded_paths)) == ("first", "first", 1)
    path.write_text("second")
    assert cache.get(path) == "second"
    path.unlink()
    with pytest.raises(FileNotFoundError):
        cache.get(path)


def test_model_cache_follows_a_switch_and_retains_the_old_version(tmp_path):
    def load_file(path):
        return read_model(path, Card)

    path, cache = tmp_path / "model.burnish", ModelCache(tmp_path / "state")
    with pytest.raises(BurnishError, match="cannot open the model"):
        cache.get_model(path, load_file)
    write_model(path, Card(kind="test", method="old", data_hash=""), {})
    old = cache.get_model(path, load_file)
    assert cache.get_model(path, load_file) is old
    write_model(path, Card(kind="test", method="new", data_hash=""), {})
    assert cache.get_model(path, load_file).card.method == "new"
    assert cache.get_model(path, load_file, old.hash) is old
