import cv2
import pytest

from burnish.roughness.examples import measure
from burnish.roughness.methods import FAST_FEATURES, Method
from burnish.roughness.reader import RoughnessReader
from burnish.roughness.training import train
from burnish.sim.surface_model import simulated_sources
from tools.testbed.stations import make_calibration

SHAPE = (240, 320)
FAST = Method(features=FAST_FEATURES)


@pytest.fixture(scope="session")
def ra_examples(compute_once):
    return compute_once("ra-examples", lambda: measure(simulated_sources(60, SHAPE), [FAST]))


@pytest.fixture(scope="session")
def ra_model_path(ra_examples, build_once):
    def train_model(directory):
        calibration = make_calibration(size_px=SHAPE[::-1])
        train(ra_examples, directory / "steel.burnish", FAST, calibration=calibration)

    return build_once("ra-model", train_model) / "steel.burnish"


@pytest.fixture(scope="session")
def ra_reader(ra_model_path):
    return RoughnessReader(ra_model_path)


@pytest.fixture(scope="session")
def ra_labels_path(tmp_path_factory):
    """A table of 12 small simulated images."""
    directory, sources = tmp_path_factory.mktemp("photos"), simulated_sources(12, (128, 160))
    lines = ["image,ra_um"]
    for number, (load, ra_um) in enumerate(zip(sources.loaders, sources.ra_um, strict=True)):
        cv2.imwrite(str(directory / f"{number}.png"), load())
        lines.append(f"{number}.png,{ra_um:.3f}")
    (directory / "labels.csv").write_text("\n".join(lines))
    return directory / "labels.csv"
