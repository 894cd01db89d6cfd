import pytest

from burnish.errors import BurnishError
from burnish.files.labels import read_labels


@pytest.fixture
def load_labels(tmp_path):
    (tmp_path / "Images").mkdir()
    for name, content in {"a": "1", "b": "2", "c": "3", "copy": "1", "ü": "4"}.items():
        (tmp_path / "Images" / f"{name}.png").write_text(content)

    def write_and_read(text, target="ra_um"):
        (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        return read_labels(tmp_path / "labels.csv", target)

    return write_and_read


def test_windows_and_macos_paths_are_resolved(load_labels, tmp_path):
    loaded_labels = load_labels(
        "File;Ra (µin)\nImages\\a.png;63\nimages/B.PNG;125\n"
        "D:\\Lab\\Images\\c.png;250\nImages/u\u0308.png;32\n"
    )
    assert loaded_labels.images == [tmp_path / "Images" / f"{name}.png" for name in "abcü"]
    assert loaded_labels.values == pytest.approx([1.6, 3.175, 6.35, 0.813], abs=1e-3)
    assert len(set(loaded_labels.specimens)) == 4


@pytest.mark.parametrize("header", ["Photo", "Picture", "File name"])
def test_image_column_aliases(load_labels, header):
    loaded_labels = load_labels(f"{header},Ra\nImages/a.png,1\nImages/b.png,2\n")
    assert [image.name for image in loaded_labels.images] == ["a.png", "b.png"]


def test_labels_and_specimens_ignore_case(load_labels):
    loaded_labels = load_labels(
        "image,label,Specimen No.\nImages/a.png,turned,P1\nImages/b.png,Turned,p1\n"
        "Images/c.png,ground,P2\n",
        "label",
    )
    assert loaded_labels.values.tolist() == ["turned", "turned", "ground"]
    assert loaded_labels.specimens.tolist() == ["P1", "P1", "P2"]


def test_all_invalid_rows_are_reported(load_labels):
    with pytest.raises(BurnishError) as raised:
        load_labels(
            "image,ra_um,specimen\nImages/a.png,1,A\nImages/gone.png,2,B\nImages/a.png,1,F\n"
            "Images/b.png,0,C\nImages/c.png,n/a,D\nImages/copy.png,3,E\nImages/ü.png,-3,\n"
        )
    expected = [
        "row 3: image",
        "row 4: Images/a.png is a duplicate of row 2",
        "row 5: ra_um is 0",
        'row 6: ra_um is "n/a"',
        "row 7: Images/copy.png is a duplicate of row 2",
        "row 8: ra_um is -3",
        "row 8: specimen is empty",
    ]
    for expected_error, line in zip(expected, str(raised.value).splitlines(), strict=True):
        assert expected_error in line


@pytest.mark.parametrize(
    ("rows", "quantity"),
    [(("turned,A", "turned,B"), "class"), (("turned,A", "ground,A"), "specimen")],
)
def test_single_class_or_specimen_is_refused(load_labels, rows, quantity):
    with pytest.raises(BurnishError, match=f"rows 2 to 3: there is only one {quantity}"):
        load_labels(
            "image,label,specimen\nImages/a.png,{}\nImages/b.png,{}\n".format(*rows), "label"
        )
