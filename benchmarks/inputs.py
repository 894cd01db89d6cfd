"""Generates simulated inputs of any size, with the API call and the command that process each."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from laserbeamsize import beam_size

from benchmarks import bench_profile
from burnish.cleaning.choosing import Goal, learn
from burnish.cleaning.trials import read_trials, write_trials
from burnish.files.labels import read_labels
from burnish.files.tables import write_table
from burnish.finish.model import FinishModel
from burnish.finish.training import Trainer
from burnish.profile.cleaning import clean_profile
from burnish.roughness.examples import Sources, measure
from burnish.roughness.methods import FAST_FEATURES, Method
from burnish.roughness.reader import RoughnessReader
from burnish.roughness.training import train
from burnish.rust.grading import grade_rust
from burnish.sim.bench import simulate_coupon_trials
from burnish.sim.booth import Booth
from burnish.sim.plate import Plate
from burnish.sim.spots import example
from burnish.sim.surface import RA_RANGE_UM, specimen
from burnish.sim.tube import scan
from burnish.spot.locating import locate
from burnish.spray import training as spray_training
from burnish.texture.extractor import prepare
from tools.testbed import reference_texture
from tools.testbed.finishes import render_finish

SHAPES = (201, 203), (1223, 1637), (3867, 5171)
_PATCH_SHAPE = (480, 640)


@dataclass(frozen=True)
class Case:
    """`call` runs the Python API on in-memory input. `arguments` and `path` form the command."""

    size: str
    arguments: list
    path: Path
    call: Callable[[], object] | None = None
    peers: dict[str, Callable[[], object]] = field(default_factory=dict)


def generate_feature_cases(directory: Path, shape: tuple[int, int]) -> Iterator[Case]:
    peers = {"OpenCV and numpy": reference_texture.compute_handcrafted}
    return _generate_image_cases(directory, _render_steel(7, shape), ["features"], prepare(), peers)


def generate_roughness_cases(directory: Path, shape: tuple[int, int]) -> Iterator[Case]:
    ra_um, names = np.geomspace(*RA_RANGE_UM, 16), list(map(str, range(16)))
    loaders = [partial(_render_steel, 100 + seed, shape, ra) for seed, ra in enumerate(ra_um)]
    method, model = Method(features=FAST_FEATURES), directory / "ra.burnish"
    train(measure(Sources(loaders, ra_um, names, names, simulated=True), [method]), model, method)
    arguments = ["roughness", "predict", model]
    return _generate_image_cases(
        directory, _render_steel(7, shape), arguments, RoughnessReader(model).read
    )


def generate_finish_cases(directory: Path, shape: tuple[int, int]) -> Iterator[Case]:
    model = directory / "finish.burnish"
    Trainer(read_labels(_write_finish_dataset(directory, 10, shape), "label")).save(model)
    image = _extend_patch(render_finish("ground", 99, _PATCH_SHAPE), shape)
    return _generate_image_cases(
        directory, image, ["finish", "predict", model], FinishModel(model).predict
    )


def generate_rust_cases(directory: Path, shape: tuple[int, int]) -> Iterator[Case]:
    image = cv2.resize(Plate(7).photograph((120, 115), (10, 7.5)), shape[::-1])
    return _generate_image_cases(directory, image, ["rust", "grade"], grade_rust)


def generate_spot_cases(directory: Path, shape: tuple[int, int]) -> Iterator[Case]:
    frame = example("whole", 7, shape, (shape[0] / 25, shape[0] / 12)).frame
    image = (frame * (250 / frame.max())).astype(np.uint8)
    return _generate_image_cases(
        directory, image, ["spot", "locate"], locate, {"laserbeamsize": beam_size}
    )


def generate_profile_cases(directory: Path, point_count: int) -> Iterator[Case]:
    tube = scan(7, points=point_count, max_run_length=min(30, point_count // 25))
    path = directory / "scan.csv"
    np.savetxt(path, np.c_[tube.x_mm, tube.z_mm], "%.4f", ",")
    burnish_call, peer_call = (
        partial(function, tube.x_mm, tube.z_mm)
        for function in (clean_profile, bench_profile.run_peer)
    )
    yield Case(
        f"{point_count:,} points",
        ["profile", "clean"],
        path,
        burnish_call,
        {"fastlowess": peer_call},
    )


def generate_spray_cases(directory: Path, row_count: int) -> Iterator[Case]:
    model = spray_training.train(Booth().trials(72), simulated=True).save(
        directory / "spray.burnish"
    )
    settings = Booth(1).sample_settings(row_count)
    codes = np.c_[*settings.values()]
    write_table(path := directory / "runs.csv", [*settings], codes.tolist())
    arguments = ["spray", "predict", directory / "spray.burnish"]
    yield Case(f"{row_count:,} rows", arguments, path, lambda: deque(model.predict_codes(codes), 0))


def generate_laser_cases(directory: Path, row_count: int) -> Iterator[Case]:
    coupon = simulate_coupon_trials(seed=7)
    write_trials(
        path := directory / "trials.csv", [coupon[row % len(coupon)] for row in range(row_count)]
    )
    trials = read_trials(path)
    arguments = ["laser", "choose"]
    yield Case(
        f"{row_count:,} rows",
        arguments,
        path,
        lambda: learn(trials, Goal()).choose(coupon[0].before),
    )


def generate_spray_training_cases(directory: Path, row_count: int) -> Iterator[Case]:
    settings = (booth := Booth(7)).sample_settings(row_count)
    columns = settings | booth.simulate_readings(settings)
    write_table(path := directory / "trials.csv", [*columns], np.c_[*columns.values()].tolist())
    arguments = [
        "spray",
        "train",
        "--targets=thickness_um,ra_um",
        f"--out={directory}/spray.burnish",
    ]
    yield Case(f"{row_count:,} rows", arguments, path)


def generate_roughness_training_cases(directory: Path, image_count: int) -> Iterator[Case]:
    rows = []
    for seed in range(image_count):
        part = specimen(seed, _PATCH_SHAPE)
        cv2.imwrite(directory / f"{seed}.png", part.image)
        rows.append((f"{seed}.png", part.ra_um))
    write_table(path := directory / "labels.csv", ["image", "ra_um"], rows)
    yield Case(
        f"{image_count} images", ["roughness", "train", f"--out={directory}/ra.burnish"], path
    )


def generate_finish_training_cases(directory: Path, image_count: int) -> Iterator[Case]:
    arguments = ["finish", "train", f"--out={directory}/finish.burnish"]
    yield Case(
        f"{image_count} images",
        arguments,
        _write_finish_dataset(directory, image_count, _PATCH_SHAPE),
    )


def _generate_image_cases(
    directory: Path, image: np.ndarray, arguments: list, call: Callable, peers: dict | None = None
) -> Iterator[Case]:
    """Yield `image` as PNG, then as 16-bit colour TIFF. Only the first case has peers."""
    size = f"{image.shape[1]}x{image.shape[0]}"
    colour = image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    cv2.imwrite(path := directory / "image.png", image)
    peer_calls = {name: partial(peer, image) for name, peer in (peers or {}).items()}
    yield Case(size, arguments, path, partial(call, image), peer_calls)
    colour_16_bit = colour.astype(np.uint16) * 257
    cv2.imwrite(path := directory / "image.tif", colour_16_bit, [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    yield Case(f"{size}, 16-bit colour", arguments, path, partial(call, colour_16_bit))


def _render_steel(seed: int, shape: tuple[int, int], ra_um: float = 2) -> np.ndarray:
    return _extend_patch(specimen(seed, _PATCH_SHAPE, ra_um).image, shape)


def _write_finish_dataset(directory: Path, image_count: int, shape: tuple[int, int]) -> Path:
    rows = [(f"{seed}.pgm", ("blasted", "ground")[seed % 2]) for seed in range(image_count)]
    for seed, (name, label) in enumerate(rows):
        cv2.imwrite(
            directory / name, _extend_patch(render_finish(label, seed, _PATCH_SHAPE), shape)
        )
    write_table(directory / "labels.csv", ["image", "label"], rows)
    return directory / "labels.csv"


def _extend_patch(patch: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Crop or mirror `patch` to `shape`, since simulating 20 megapixels takes seconds."""
    margins = [
        (0, max(0, target_size - patch_size))
        for target_size, patch_size in zip(shape, patch.shape, strict=True)
    ]
    return np.pad(patch, margins, "symmetric")[: shape[0], : shape[1]].copy()
