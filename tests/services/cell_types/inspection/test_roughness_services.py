import shutil
from contextlib import contextmanager

import cv2
import numpy as np
import pytest

from burnish.config.cell import read_cell
from burnish.errors import BurnishError
from burnish.files.labels import read_labels
from burnish.finish import auto
from burnish.finish.training import Trainer
from burnish.messages.jobs import StartJob
from burnish.roughness.examples import Sources, measure
from burnish.roughness.methods import FAST_FEATURES, Method
from burnish.roughness.reader import RoughnessReader
from burnish.roughness.training import train
from burnish.sim.surface import specimen
from burnish_services.in_process import running
from burnish_services.job_runner.operating import run_part
from burnish_services.roughness_inference import RoughnessInference
from tools.testbed.cells import read_results, wait_until, write_cell
from tools.testbed.finishes import render_finish, write_finishes

SERVICES = """
name = "test"
[services]
recorder = 1
camera-capture = 1
feature-extractor = 2
roughness-inference = 2
"""
DIRECTORY_CAMERA = """
[cameras.top]
kind = "folder"
folder = "photos"
play = "{play}"
rate_hz = 40
recipe = "r"
[recipes.r]
kind = "inspection"
camera = "top"
"""


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    """A classifier of three finishes, and roughness models of two: about 1 µm and 10 µm."""
    directory, method = tmp_path_factory.mktemp("shop"), Method(features=FAST_FEATURES)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(auto, "GROUPS", ("multiscale",))
        Trainer(read_labels(write_finishes(directory, 10), "label")).save(
            directory / "finish.burnish"
        )
    for finish, ra_um in [("ground", 1), ("turned", 10)]:
        loaders = [lambda f=finish, s=seed: render_finish(f, s) for seed in range(12)]
        names = [str(seed) for seed in range(12)]
        sources = Sources(loaders, ra_um * np.linspace(0.9, 1.1, 12), names, names)
        train(measure(sources, [method]), directory / f"{finish}.burnish", method)
    return directory


@contextmanager
def run_cell_on_images(directory, images, settings, play="once"):
    (directory / "photos").mkdir()
    for name, image in images.items():
        cv2.imwrite(str(directory / "photos" / f"{name}.png"), image)
    cell = read_cell(
        write_cell(directory, SERVICES + DIRECTORY_CAMERA.format(play=play) + settings)
    )
    with running(cell):
        yield cell


def wait_for_results(cell, count, kind="roughness"):
    wait_until(lambda: len(read_results(cell, kind=kind)) >= count)
    return {result.part.removesuffix(".png"): result for result in read_results(cell, kind=kind)}


@pytest.mark.integration
def test_finish_selects_model_and_unexpected_finish_cannot_pass(model_directory, tmp_path):
    images = {finish: render_finish(finish, 50) for finish in ("ground", "turned", "blasted")}
    rust = cv2.cvtColor(images["ground"], cv2.COLOR_GRAY2BGR)
    rust[:, :100] = rust[:, :100] * [0.3, 0.6, 1.1]
    settings = f"""finish = "Ground"
    max_ra_um = 50
    [roughness]
    finish_model = "{model_directory}/finish.burnish"
    models_by_finish.ground = "{model_directory}/ground.burnish"
    models_by_finish.turned = "{model_directory}/turned.burnish"
    """
    with run_cell_on_images(tmp_path, {**images, "rust": rust}, settings) as cell:
        results_by_part = wait_for_results(cell, 4)
    ground, turned = results_by_part["ground"], results_by_part["turned"]
    assert (ground.finish, ground.unexpected_finish, ground.verdict) == ("ground", False, "pass")
    assert (
        ground.ra_um
        == RoughnessReader(model_directory / "ground.burnish").read(images["ground"]).ra_um
    )
    assert (turned.finish, turned.unexpected_finish) == ("turned", True)
    assert turned.verdict in ("fail", "measure")
    assert turned.ra_um == pytest.approx(10, rel=0.2)
    assert "no roughness model" in results_by_part["blasted"].refused
    assert "too rusty" in results_by_part["rust"].refused


@pytest.mark.integration
def test_simulated_model_is_refused_for_real_camera(ra_model_path, tmp_path):
    images = {"part": specimen(7, (240, 320)).image}
    with run_cell_on_images(tmp_path, images, f'[roughness]\nmodel = "{ra_model_path}"') as cell:
        assert "trained on simulated" in wait_for_results(cell, 1)["part"].refused
    with pytest.raises(BurnishError, match=r"cameras\.top is real"):
        list(RoughnessInference.run_checks(cell))


@pytest.mark.integration
def test_model_switch_loses_no_frames(model_directory, tmp_path):
    def install_model(name):
        shutil.copy(model_directory / name, tmp_path / "next")
        (tmp_path / "next").replace(tmp_path / "m.burnish")
        expected_hash = RoughnessReader(model_directory / name).model.hash
        wait_until(
            lambda: any(r.model == expected_hash for r in read_results(cell, kind="roughness"))
        )

    images = {"part": render_finish("ground", 50)}
    with run_cell_on_images(tmp_path, images, '[roughness]\nmodel = "m.burnish"', "loop") as cell:
        wait_until(lambda: read_results(cell, kind="refusal"))
        install_model("ground.burnish")
        install_model("turned.burnish")

    refusals, readings = read_results(cell, kind="refusal"), read_results(cell, kind="roughness")
    assert all("m.burnish: cannot open the model" in refusal.refused for refusal in refusals)
    numbers = sorted(int(result.input_id.rpartition("-")[2]) for result in refusals + readings)
    assert numbers == list(range(numbers[0], numbers[-1] + 1))


@pytest.mark.integration
def test_inspection_job_judges_simulated_part(ra_model_path, tmp_path):
    text = f"""{SERVICES}
    simulator = 1
    job-runner = 1
    [cameras.top]
    kind = "simulated"
    size_px = [320, 240]
    [roughness]
    model = "{ra_model_path}"
    [recipes.r]
    kind = "inspection"
    camera = "top"
    max_ra_um = 20
    """
    cell = read_cell(write_cell(tmp_path, text))
    with running(cell) as client:
        job_result = run_part(client, StartJob(recipe="r", part="A1"))
    assert job_result.verdict == "pass"
    true_um = wait_for_results(cell, 1)["A1"].truth["ra_um"]
    assert job_result.values["ra_um"] == pytest.approx(true_um, rel=0.15)


@pytest.mark.accuracy
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[roughness]", "name a roughness model"),
        ('[roughness]\nmodels_by_finish = { a = "a" }', "needs a finish_model"),
        ("min_ra_um = 3\nmax_ra_um = 2", "must be below"),
        ('finish = "ground"\n[roughness]\nmodel = "{shop}/ground.burnish"', "name a finish_model"),
        (
            'finish = "lapped"\n[roughness]\nmodel = "{shop}/ground.burnish"\n'
            'finish_model = "{shop}/finish.burnish"',
            "not one of the finishes",
        ),
    ],
)
def test_invalid_settings_are_reported(model_directory, tmp_path, settings, message):
    text = (
        SERVICES
        + DIRECTORY_CAMERA.format(play="once")
        + settings.replace("{shop}", str(model_directory))
    )
    with pytest.raises(BurnishError, match=message):
        list(RoughnessInference.run_checks(read_cell(write_cell(tmp_path, text))))
