"""A model of Rz, from its training to a gauge reading of a part that it judged."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.inspection.inspector import Inspector
from burnish.inspection.settings import SurfaceLimits
from burnish.kinds import get_kind, list_readings
from burnish.kinds.retraining import LabelledSample
from burnish.learning.model_file import write_model
from burnish.messages.roughness import ModelHashes, SurfaceFeatures
from burnish.records.gauging import gauge_reading
from burnish.records.model_suitability import require_suitable_model
from burnish.roughness.model import RoughnessModel
from burnish.roughness.provenance import LabelProvenance
from burnish.runtime.memory_bus import MemoryBus, MemoryHub
from burnish.sim.surface import specimen
from burnish.storage.journal import Journal
from burnish.topography.measurand import Measurand
from burnish_services.roughness_inference import RoughnessInference
from tools.testbed.traces import write_trace

pytestmark = pytest.mark.accuracy
CELL_TEXT = """
name = "test"
services = {{ recorder = 1 }}
cameras.top = {{ kind = "folder", folder = "frames" }}
roughness.model = "{model}"
recipes.part = {{ kind = "inspection", camera = "top", {limits} }}
"""


@pytest.fixture(scope="module")
def rz_model(ra_reader, tmp_path_factory):
    """The Ra model, declared as one of Rz at 0.8 mm."""
    labels = LabelProvenance(measurand=Measurand(parameter="Rz", cutoff_mm=0.8))
    file, path = ra_reader.model.file, tmp_path_factory.mktemp("rz") / "rz.burnish"
    graphs = {name: file.graph(name) for name in ("ra", "ra_verified", "map")}
    write_model(path, file.card.model_copy(update={"labels": labels}), graphs)
    return RoughnessModel(path)


@pytest.fixture(scope="module")
def features(ra_reader):
    return ra_reader.extractor(specimen(7, (240, 320), 2.5).image)


@pytest.fixture
def inspect_part(rz_model, features, tmp_path):
    def inspect_with_limits(limits, **fields):
        (path := tmp_path / "cell.toml").write_text(
            CELL_TEXT.format(model=rz_model.file.path, limits=limits)
        )
        cell = read_cell(path)
        surface = SurfaceFeatures(
            part="A",
            recipe="part",
            source="top",
            input_id="frame-1",
            simulated=True,
            models=ModelHashes(),
            features=features,
            **fields,
        )
        (result,) = RoughnessInference(cell, MemoryBus(MemoryHub())).on_features(surface)
        with Journal(cell.state, writable=True) as journal:
            journal.commit([result])
        return cell, result

    return inspect_with_limits


def get_status(cell, *results):
    with Journal(cell.state, writable=True) as journal:
        journal.commit(results)
        return journal.parts.get_status("A")


def test_rz_is_judged_and_recorded_as_rz(inspect_part):
    cell, result = inspect_part("max_rz_um = 6")
    assert (result.verdict, result.ra_um, result.max_ra_um, result.max_rz_um) == (
        "pass",
        None,
        None,
        6,
    )
    assert get_status(cell).summary.startswith("Rz 2.")
    (reading,) = list_readings(result.model_dump(exclude_none=True))
    assert (reading.name, reading.value, reading.maximum) == ("Rz", result.rz_um, 6)


@pytest.mark.parametrize("limits", ["max_ra_um = 6", "max_rz_um = 6, cutoff_mm = 2.5"])
def test_limit_on_another_measurand_is_refused(inspect_part, limits):
    cell, result = inspect_part(limits)
    assert (result.reason_code, result.value_um) == ("measurand_mismatch", None)
    assert get_status(cell).status == "refused"
    with pytest.raises(BurnishError, match="but the model estimates Rz"):
        list(RoughnessInference.run_checks(cell))


@pytest.mark.parametrize("fields", [{}, {"refused": "Blurred.", "reason_code": "blurred"}])
def test_gauge_measures_the_models_parameter(inspect_part, tmp_path, fields):
    cell, _ = inspect_part("max_rz_um = 2.5", **fields)
    with pytest.raises(BurnishError, match="rz_um"):
        gauge_reading(cell, "A", 1, "ra_um", by="inspector")
    with pytest.raises(BurnishError, match="cannot be mixed"):
        gauge_reading(cell, "A", 1, by="inspector", settings=Measurand(cutoff_mm=2.5))
    reading = gauge_reading(cell, "A", write_trace(tmp_path / "a.csv", 0.7), by="inspector")
    assert (reading.quantity, reading.value) == ("rz_um", pytest.approx(0.7 * np.pi, rel=2e-3))
    assert get_status(cell, reading).status == "pass"


def test_reading_cannot_release_a_part_after_the_parameter_changes(
    inspect_part, rz_model, tmp_path
):
    inspect_part("max_rz_um = 2.5")
    (path := tmp_path / "cell.toml").write_text(
        CELL_TEXT.format(model=rz_model.file.path, limits="max_ra_um = 0.1")
    )
    with pytest.raises(BurnishError, match="now limits Ra"):
        gauge_reading(read_cell(path), "A", 2, by="inspector")


def test_model_must_suit_a_recipe(inspect_part, rz_model):
    require_suitable_model(inspect_part("max_rz_um = 6")[0], "roughness.model", rz_model.file.path)
    cell, _ = inspect_part("max_ra_um = 6")
    with pytest.raises(BurnishError, match=r"suits no recipe.*limits Ra"):
        require_suitable_model(cell, "roughness.model", rz_model.file.path)


def test_recipe_sets_the_confidence_level(rz_model, features):
    def inspect_at_level(level):
        limits = SurfaceLimits(max_rz_um=6, confidence_level=level)
        return Inspector(rz_model).inspect_surface(features, limits, simulated=True)["high_um"]

    low, default, same, rounded, high = map(inspect_at_level, (0.68, None, 0.9, 0.985, 0.99))
    assert low < default == same < rounded == high


def test_model_without_the_level_refuses(rz_model, features):
    card = rz_model.card.model_copy(update={"margins_by_level": {}})
    model = RoughnessModel(replace(rz_model.file, card=card))
    assert model.predict_features(features, level=0.99).reason_code == "model_unavailable"
    assert model.predict_features(features, level=0.8) == model.predict_features(features)


@pytest.mark.parametrize(
    ("quantity", "cutoff_mm", "is_usable"),
    [("rz_um", 0.8, True), ("rz_um", 2.5, False), ("ra_um", 0.8, False)],
)
def test_retraining_excludes_other_measurands(rz_model, tmp_path, quantity, cutoff_mm, is_usable):
    details = {quantity: {"measurand": {"cutoff_mm": cutoff_mm}}}
    sample = LabelledSample("A", {quantity: 2}, [], [tmp_path / "a.png"], details)
    retrainer = get_kind("roughness").create_retrainer(rz_model.file.path)
    assert (retrainer.get_exclusion_reason(sample) is None) == is_usable


def test_limits_are_on_one_parameter():
    with pytest.raises(ValidationError, match="Ra and Rz both have limits"):
        SurfaceLimits(max_ra_um=1, max_rz_um=6)
