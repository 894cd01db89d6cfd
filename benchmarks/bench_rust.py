"""Rust is graded on real photographs, as taken and relit: five lamps from warm to cool, at 0.6 and
1.6 times the exposure. A refusal is counted as not answered.

The beams form six scenes, each a run of neighbouring frames. Each scene and its close-ups are
graded by a model of each DINOv2 method, trained on the other five. A second split holds out each of
nine groups, cut wherever the frame numbers differ by more than 5. The wall's model trains on the
frames before position 900 and is scored on the later ones, which show the same wall. IoU is at full
size. The design of `dinov2-fast` used the beams' frames up to 121. Its guard band has no
fitted constant, but was added after it graded a later frame with 5.2% rust as B.

The photographs have no grey card. For bare metal, the mean colour of the other six images stands
in for one, with the sRGB exponent and no flat field.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from itertools import compress
from unittest.mock import patch

import cv2
import numpy as np

from burnish.files.images import read_image
from burnish.rust.dataset import read_example
from burnish.rust.features import BACKBONE_VARIANTS
from burnish.rust.grades import DEFAULT_LIMITS
from burnish.rust.grading import grade_rust
from burnish.rust.training import compute_iou, fit_model
from burnish.sim.bench import NOMINAL_CALIBRATION, TILE_MM
from burnish.sim.plate import Plate
from burnish.texture.dinov2 import Dinov2
from tools.testbed.data import DATA_DIRECTORY
from tools.testbed.metrics import Metric, measure_min_times
from tools.testbed.rust_images import (
    GAINS,
    estimate_calibration,
    get_mask_path,
    grade_under_gains,
    resize_mask,
    scale_channels,
    split_wall,
)

SCENE_STARTS = [30, 70, 100, 150, 190]
MAX_FRAME_GAP = 5
LAST_DEVELOPMENT_FRAME = 121  # Later frames informed no threshold of the untrained grader.


def run() -> Iterator[Metric]:
    yield from measure_simulated()
    if DATA_DIRECTORY.is_dir():
        yield from measure_untrained()
        yield from measure_bare_metal()
        yield from measure_wall()
        for method in BACKBONE_VARIANTS:
            token_cache = {}
            yield from measure_beams(method, token_cache)
            yield from measure_beam_groups(method, token_cache)


def read_mask(image_path):
    return np.atleast_3d(read_image(get_mask_path(image_path))).max(axis=2) > 0


def get_frame_number(path):
    return int(path.stem.split("-")[1])


def list_rusty_beams(data):
    """Return the frames that are truly C or D, and the close-ups."""
    frames = sorted((data / "rust-beams" / "images").iterdir())
    rusty = [path for path in frames if read_mask(path).mean() > DEFAULT_LIMITS.b]
    return rusty + sorted((data / "rust-beams" / "closeups").iterdir())


def describe_false_clean(name, grades):
    counts = Counter(grades)
    wrong_count, answered = counts["A"] + counts["B"], 1 - counts[None] / len(grades)
    return Metric(
        f"C or D graded A or B: {name}",
        f"{wrong_count} of {len(grades)}; {answered:.0%} answered",
        "2%",
        wrong_count <= 0.02 * len(grades),
    )


def measure_simulated():
    tiles = []
    for seed in range(5000, 5200):
        plate = Plate(seed, size_mm=TILE_MM)
        plate.rust_um[:] = np.maximum(plate.rust_um - 8 * (seed % 4), 0)  # Partly cleaned.
        image = plate.photograph(plate.area.centre_mm, TILE_MM, (120, 160))
        tiles.append((image, plate.compute_truth(plate.area).grade))
    for name, calibration in ("uncalibrated", None), ("calibrated", NOMINAL_CALIBRATION):
        pairs = [(grade_rust(image, calibration=calibration).grade, true) for image, true in tiles]
        rusty = [grade for grade, true in pairs if true in "CD"]
        yield describe_false_clean(f"simulated, {name}", rusty)
        clean = [grade in ("A", "B") for grade, true in pairs if true in "AB"]
        yield Metric(f"A or B graded so: simulated, {name}", f"{sum(clean)} of {len(clean)}")
    rusty = [image for image, true in tiles if true in "CD"][::3]
    yield describe_false_clean("simulated, relit", grade_under_gains(rusty))


def measure_untrained():
    paths = list_rusty_beams(DATA_DIRECTORY)
    images = [
        read_image(path) for path in [*paths, *(DATA_DIRECTORY / "rust" / "images").iterdir()]
    ]
    yield describe_false_clean("beams and wall, untrained", [grade_rust(i).grade for i in images])
    yield describe_false_clean("the same, relit", grade_under_gains(images))
    later = [read_image(path) for path in paths if get_frame_number(path) > LAST_DEVELOPMENT_FRAME]
    yield describe_false_clean("of those, the held-out beams, relit", grade_under_gains(later))
    frame = cv2.resize(images[-1], (2048, 1536))
    (seconds,) = measure_min_times(partial(grade_rust, frame), runs=20)
    yield Metric(
        "Grading 2048 x 1536, untrained", f"{seconds * 1e3:.1f} ms", "10 ms", seconds < 0.01
    )


def measure_bare_metal():
    images = [
        read_image(path) for path in sorted((DATA_DIRECTORY / "rust" / "bare-metal").iterdir())
    ]
    uncalibrated, calibrated = [], []
    for gain in [(1, 1, 1), *GAINS]:
        relit = [scale_channels(image, gain) for image in images]
        for index, image in enumerate(relit):
            calibration = estimate_calibration(relit[:index] + relit[index + 1 :])
            uncalibrated.append(grade_rust(image).grade)
            calibrated.append(grade_rust(image, calibration=calibration).grade)
    for name, grades in ("uncalibrated", uncalibrated), ("calibrated", calibrated):
        taken, relit = grades[: len(images)], grades[len(images) :]
        wrong_count = grades.count("C") + grades.count("D")
        yield Metric(
            f"Real bare metal graded A, {name}",
            f"{taken.count('A')} of {len(taken)}; relit, {relit.count('A')} of {len(relit)}; "
            f"C or D: {wrong_count}",
            "never C or D",
            wrong_count == 0,
        )


def train_model(paths, method):
    """Skip the trainer's own validation, on which only a method's guard band depends."""
    examples = [read_example(path, get_mask_path(path)) for path in paths]
    is_validated = method in BACKBONE_VARIANTS and BACKBONE_VARIANTS[method].has_guard_band
    skip_validation = patch("burnish.rust.training.split_sequence", return_value=[])
    with nullcontext() if is_validated else skip_validation:
        return fit_model(examples, method).load_model()


def describe_iou(name, paths, results):
    answered = [(read_mask(p), rust) for p, rust in zip(paths, results, strict=True) if rust.grade]
    true = [mask for mask, _ in answered]
    predicted = [resize_mask(rust.mask, mask) for mask, rust in answered]
    iou = compute_iou(predicted, true)
    frame_ious = [compute_iou([a], [b]) for a, b in zip(predicted, true, strict=True)]
    covered_count = sum(rust.low <= mask.mean() <= rust.high for mask, rust in answered)
    return Metric(
        f"IoU: {name}",
        f"{iou:.3f} pooled, {np.mean(frame_ious):.3f} per frame; {len(true)} of {len(paths)} "
        f"answered; {covered_count} inside the interval",
        "0.70; 80%",
        iou >= 0.7 and len(true) >= 0.8 * len(paths),
    )


def measure_wall():
    earlier, later = (
        [image for image, _ in pairs] for pairs in split_wall(DATA_DIRECTORY / "rust")
    )
    model = train_model(earlier, "pixel-network")
    yield describe_iou("wall, pixel network", later, [grade_rust(p, model) for p in later])
    images = [read_image(path) for path in list_rusty_beams(DATA_DIRECTORY)]
    grades = grade_under_gains(images, model, [(1, 1, 1), GAINS[2], GAINS[-1]])
    yield describe_false_clean("beams, by the wall's model, as taken and relit twice", grades)
    frame = cv2.resize(read_image(later[0]), (2048, 1536))
    (seconds,) = measure_min_times(partial(grade_rust, frame, model), runs=10)
    yield Metric("Grading 2048 x 1536, pixel network", f"{seconds * 1e3:.1f} ms")


def cache_tokens(token_cache):
    """Return a patch that runs the backbone once for each distinct image."""
    compute_tokens = Dinov2.compute_tokens

    def compute_cached(backbone, image):
        if (key := hashlib.sha256(image.tobytes()).hexdigest()) not in token_cache:
            token_cache[key] = compute_tokens(backbone, image)
        return token_cache[key]

    return patch.object(Dinov2, "compute_tokens", compute_cached)


def measure_beams(method, token_cache):
    def get_scene(path):
        return int(np.digitize(get_frame_number(path), SCENE_STARTS))

    frames = sorted((DATA_DIRECTORY / "rust-beams" / "images").iterdir(), key=get_frame_number)
    rusty, bare = (
        list_rusty_beams(DATA_DIRECTORY),
        sorted((DATA_DIRECTORY / "rust" / "bare-metal").iterdir()),
    )
    results, grades, relit_grades, bare_grades = [], [], [], []
    with cache_tokens(token_cache):
        for scene in range(len(SCENE_STARTS) + 1):
            model = train_model([path for path in frames if get_scene(path) != scene], method)
            results += [grade_rust(path, model) for path in frames if get_scene(path) == scene]
            images = [read_image(path) for path in rusty if get_scene(path) == scene]
            grades += [grade_rust(image, model).grade for image in images]
            for index, image in enumerate(images):
                relit_grades += grade_under_gains(
                    [image], model, [GAINS[(scene + index) % len(GAINS)]]
                )
            bare_grades += [grade_rust(path, model).grade for path in bare]
    yield describe_iou(f"beams, {method}", frames, results)
    later = [get_frame_number(path) > LAST_DEVELOPMENT_FRAME for path in frames]
    yield describe_iou(
        "the same, later frames", *(list(compress(x, later)) for x in (frames, results))
    )
    yield describe_false_clean(f"beams and close-ups, {method}", grades)
    yield describe_false_clean("the same, each relit once", relit_grades)
    wrong_count = bare_grades.count("C") + bare_grades.count("D")
    yield Metric(
        "Real bare metal graded C or D by the beams' models",
        f"{wrong_count} of {len(bare_grades)}; {bare_grades.count(None)} refused",
        "0",
        wrong_count == 0,
    )
    for size in (160, 120), (2048, 1536):
        image = cv2.resize(read_image(frames[0]), size)
        (seconds,) = measure_min_times(partial(grade_rust, image, model), runs=3)
        yield Metric(f"Grading {size[0]} x {size[1]}, {method}", f"{seconds * 1e3:.0f} ms")


def group_neighbours(frames, max_gap):
    """Split sorted `frames` wherever consecutive frame numbers differ by more than `max_gap`."""
    gaps = np.diff([get_frame_number(path) for path in frames])
    return [tuple(group) for group in np.split(frames, np.flatnonzero(gaps > max_gap) + 1)]


def measure_beam_groups(method, token_cache):
    frames = sorted((DATA_DIRECTORY / "rust-beams" / "images").iterdir(), key=get_frame_number)
    results = []
    with cache_tokens(token_cache):
        for group in group_neighbours(frames, MAX_FRAME_GAP):
            model = train_model([path for path in frames if path not in group], method)
            results += [grade_rust(path, model) for path in group]
    yield describe_iou(f"beams, {method}, nine groups", frames, results)
