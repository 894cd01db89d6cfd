"""Edits of recipes in the cell file."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.records import recipe_editing
from burnish.records.recipe_editing import CellFile, RecipeEdit, save_recipe
from burnish.records.recipe_history import read_recipe_history

CELL_TEXT = """name = "box"  # Zelle 3, Größe L

[recipes.elbow]
kind = "tube"
number = 4
camera = "stripe"
nominal_mm   = 20 # From the drawing.
max_ovality = 0.07 # Agreed with the customer.

# The paint.
[recipes.coat]
kind = "spray"
limits.thickness = { min = 55, max = 65 } # In µm.
limits.ra.max = 0.9

[cameras.stripe]
kind = "folder"
folder = "images"

[console]
port = 9000

[recipes.elbow.bend]
start_mm = [100, 100]
heading_deg = 70
radius_mm = 80
angle_deg = 40
step_mm = 7
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "cell.toml").write_text(CELL_TEXT)
    return tmp_path / "cell.toml"


def create_edit(path, name, limits, copy_name=None):
    return RecipeEdit(name, CellFile(path).get_revision(name), limits, copy_name)


def save_edit(path, edit, reason="A new drawing"):
    return save_recipe(path, edit, by="Ana", reason=reason)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_edit_changes_only_the_value(path, tmp_path, encoding, newline):
    path.write_text(CELL_TEXT, encoding, newline=newline)
    path.chmod(0o640)
    (link := tmp_path / "link.toml").symlink_to(path)
    original = path.read_bytes()
    record = save_edit(
        link, create_edit(link, "elbow", {"max_ovality": "5,7 %", "nominal_mm": "20"})
    )
    save_edit(link, create_edit(link, "coat", {"limits.thickness.max": "70"}))
    assert path.read_bytes() == original.replace(b"0.07", b"0.057").replace(b"65", b"70")
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o640)
    assert record.changes == [{"key": "max_ovality", "old": 0.07, "new": 0.057}]


def test_added_and_removed_limits_preserve_comments(path):
    save_edit(path, create_edit(path, "elbow", {"max_ovality": "", "tolerance_mm": "0.5"}))
    limits = {"limits.ra.max": "", "limits.ra.min": "0.2", "limits.thickness.min": ""}
    save_edit(path, create_edit(path, "coat", limits))
    recipes = read_cell(path).recipes
    assert (recipes["elbow"].max_ovality, recipes["elbow"].tolerance_mm) == (None, 0.5)
    assert recipes["coat"].get_bounds() == {"thickness": (None, 65), "ra": (0.2, None)}
    for line in CELL_TEXT.splitlines():
        assert line.partition("#")[2] in path.read_text()


def test_copy_has_nested_tables_but_no_plc_number(path):
    save_edit(path, create_edit(path, "elbow", {"nominal_mm": "25"}, "elbow-25"))
    recipes = read_cell(path).recipes
    assert path.read_text().startswith(CELL_TEXT)
    expected = recipes["elbow"].model_copy(update={"nominal_mm": 25, "number": None})
    assert recipes["elbow-25"] == expected


@pytest.mark.parametrize(
    "recipes_text",
    [
        'recipes = { a = { kind = "tube", max_ovality = 0.05 } }',
        'recipes.a.kind = "tube"\nrecipes.a.max_ovality = 0.05 # Comment',
        '[recipes]\n"a" = { kind = "tube", max_ovality = 5e-2 }',
    ],
)
def test_other_toml_layouts_are_edited(path, recipes_text):
    path.write_text(f'name = "box"\n{recipes_text}')
    save_edit(path, create_edit(path, "a", {"max_ovality": "", "max_ellipticity": "4"}))
    save_edit(path, create_edit(path, "a", {"max_ellipticity": "3"}, "b"))
    recipes = read_cell(path).recipes.values()
    limits = [(recipe.max_ovality, recipe.max_ellipticity) for recipe in recipes]
    assert limits == [(None, 0.04), (None, 0.03)]


@pytest.mark.parametrize(
    ("limits", "copy_name", "reason", "expected"),
    [
        ({"max_ovality": "150"}, None, "why", "less than 1"),
        ({"max_ovality": "nan"}, None, "why", "Maximum ovality is 'nan'"),
        ({"nominal_mm": "", "tolerance_mm": "1"}, None, "why", "requires nominal_mm"),
        ({"shape": "none"}, None, "why", "not an editable limit"),
        ({"max_ovality": "7.0"}, None, "why", "no limit differs"),
        ({"max_ovality": "5"}, None, " ", "reason must have"),
        ({}, "COAT", "why", "coat exists"),
        ({}, "a.b]\n", "why", "1 to 40 letters"),
    ],
)
def test_invalid_edit_changes_nothing(path, limits, copy_name, reason, expected):
    with pytest.raises(BurnishError, match=expected):
        save_edit(path, create_edit(path, "elbow", limits, copy_name), reason)
    assert path.read_text() == CELL_TEXT
    assert not read_recipe_history(read_cell(path))


def test_concurrent_edits_are_merged_or_refused(path):
    edits = [create_edit(path, "elbow", {"max_ovality": str(value)}) for value in range(1, 5)]
    edits.append(create_edit(path, "coat", {"limits.ra.max": "1.1"}))
    path.write_text(CELL_TEXT.replace("9000", "9001"))
    with ThreadPoolExecutor(5) as executor:
        futures = [executor.submit(save_edit, path, edit) for edit in edits]
    codes = [future.exception().code for future in futures if future.exception()]
    assert codes == ["stale_command"] * 3
    (saved,) = (future.result() for future in futures[:4] if not future.exception())
    cell = read_cell(path)
    assert cell.recipes["elbow"].max_ovality == saved.changes[0]["new"]
    assert (cell.recipes["coat"].limits["ra"].max, cell.console.port) == (1.1, 9001)


def test_editor_write_during_save_is_preserved(path, monkeypatch):
    edited_text = f"{CELL_TEXT}# Added in an editor.\n"
    monkeypatch.setattr(os, "fsync", lambda _: path.write_text(edited_text))
    with pytest.raises(BurnishError, match="edited during the save"):
        save_edit(path, create_edit(path, "elbow", {"max_ovality": "5"}))
    assert path.read_text() == edited_text
    assert not read_recipe_history(read_cell(path))
    assert not list(path.parent.glob(".*.part"))


def test_file_is_unchanged_if_read_only_unrecordable_or_overridden(path, monkeypatch):
    edit = create_edit(path, "elbow", {"max_ovality": "5"})
    with monkeypatch.context() as patch, pytest.raises(BurnishError, match="read-only"):
        patch.setattr(recipe_editing.os, "access", lambda *_: False)
        save_edit(path, edit)
    (path.parent / "state").write_text("not a directory")
    with pytest.raises(BurnishError, match="state"):
        save_edit(path, edit)
    monkeypatch.setenv("BURNISH_SETTINGS", "recipes.elbow.max_ovality = 0.07")
    with pytest.raises(BurnishError, match="BURNISH_SETTINGS"):
        save_edit(path, edit)
    assert path.read_text() == CELL_TEXT


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("max_ra_um", "1.6 mm", "1600 µm"),
        ("max_rz_um", "6,3 mm", "6300 µm"),
        ("max_rz_um", "", "only limit on Rz"),
    ],
)
def test_impossible_or_irreversible_surface_limit_is_refused(path, key, text, expected):
    content = f'{CELL_TEXT}[recipes.plate]\nkind = "inspection"\ncamera = "stripe"\n{key} = 2\n'
    path.write_text(content)
    with pytest.raises(BurnishError, match=expected):
        save_edit(path, create_edit(path, "plate", {key: text}))
    assert path.read_text() == content
