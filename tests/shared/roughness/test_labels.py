import numpy as np
import pytest

from burnish.errors import BurnishError
from burnish.roughness.labels import read_roughness_labels
from burnish.roughness.provenance import LabelNoise
from tools.testbed.traces import write_trace


@pytest.fixture
def load_labels(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.png").write_text(name)
    write_trace(tmp_path / "a.csv", 1)
    write_trace(tmp_path / "b.csv", 2)

    def load_text(text, *arguments):
        (tmp_path / "labels.csv").write_text(text)
        return read_roughness_labels(tmp_path / "labels.csv", *arguments)

    return load_text


@pytest.mark.parametrize(
    "text",
    [
        "image,Ra1,Ra2,Ra3\na.png,0.9,1.1,\nb.png,1.8,,2.2\n",
        "image,Ra 1 (nm),Ra 2 (nm)\na.png,900,1100\nb.png,1800,2200\n",
        "image,ra_nm_1,ra_nm_2\na.png,900,1100\nb.png,1800,2200\n",
        "image,Ra (nm) 1,Ra (nm) 2\na.png,900,1100\nb.png,1800,2200\n",
        "image,ra_um\na.png,0.9\nb.png,1.8\na.png,1.1\nb.png,2.2\n",
    ],
)
def test_repeats_are_averaged(load_labels, text):
    labels = load_labels(text)
    assert labels.values == pytest.approx([1, 2])
    assert labels.provenance.noise.repeatability_percent == pytest.approx(10 * 2**0.5)


def test_noise_floor_is_a_perfect_models_error():
    generator = np.random.default_rng(0)
    true_um = generator.uniform(1, 5, (2000, 1))
    readings_um = true_um * generator.normal(1, 0.06, (2000, 3))
    errors_um = readings_um.mean(axis=1) - true_um.ravel()
    noise = LabelNoise.from_readings(readings_um.tolist())
    assert noise.floor_percent == pytest.approx(100 * np.mean(abs(errors_um / true_um.T)), rel=0.05)
    assert noise.floor_um == pytest.approx(errors_um.std(), rel=0.05)


@pytest.mark.parametrize(
    ("column", "parameter", "factor"),
    [("ra_um", None, 1), ("Rz", None, np.pi), ("instrument_file", "Rz", np.pi)],
)
def test_instrument_files_are_labels(load_labels, column, parameter, factor):
    labels = load_labels(f"image,{column}\na.png,a.csv\nb.png,b.csv\n", parameter)
    assert labels.values == pytest.approx([factor, 2 * factor], rel=2e-3)
    assert labels.provenance.measurand.cutoff_mm == 0.8
    assert [file.name for file in labels.provenance.files] == ["a.csv", "b.csv"]


@pytest.mark.parametrize(
    "text",
    [
        "image,ra_um,cutoff_mm\na.png,1,0.8\nb.png,2,2.5\n",
        "image,ra_um,Cut-off (mm)\na.png,a.csv,\nb.png,2,2.5\n",
        "image,roughness_um,parameter\na.png,1,Ra\nb.png,8,Rz\n",
        "image,rz_um,standard\na.png,1,ISO 4287\nb.png,2,ISO 21920-2\n",
    ],
)
def test_mixture_is_refused(load_labels, text):
    with pytest.raises(BurnishError, match=r"row 3: .* cannot be mixed") as raised:
        load_labels(text)
    assert raised.value.code == "measurand_mismatch"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,Ra1,Ra2\na.png,1,11\nb.png,2,2\n", "row 2: the readings 1, 11 differ"),
        ("image,sa_um\na.png,a.csv\nb.png,2\n", "Sa needs a map"),
        ("image,ra_um\na.png,gone.smd\nb.png,2\n", "row 2: .*gone.smd: No such file"),
        ("image,Ra75\na.png,1\nb.png,2\n", 'no column is named "ra_um"'),
        ("image,rq_um,rz_um\na.png,1,5\nb.png,2,9\n", "Choose one with --parameter"),
    ],
)
def test_invalid_labels_are_named(load_labels, text, message):
    with pytest.raises(BurnishError, match=message):
        load_labels(text)
