"""Accuracy is on the 90 real images of 30 specimens, whose class names and specimen groups are
model-labelled. It is nested cross-validation in ten folds, grouped by specimen. A refusal counts as
an error, and brackets give a 90% interval. The design of `auto` (its augmentation, candidates and
limits) was developed on these images, so its accuracy here is optimistic. Rotated, re-exposed and
magnified images are classified by the fold models of the first split. An untrained finish is
classified by a model of the other five.
"""

import copy
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from burnish.files.images import eight_bit, grey, read_image
from burnish.files.labels import read_labels
from burnish.finish.decision import Finish
from burnish.finish.input_validation import FinishInputValidator
from burnish.finish.methods import Options
from burnish.finish.training import FOLD_COUNT, Classifier, Trainer
from burnish.learning.table import FeatureTable
from burnish.parallel import count_cores, map_in_threads
from burnish.texture.image_augmentation import rotate_image, scale_exposure, zoom_image
from burnish.texture.multiscale import compute_multiscale
from tools.testbed.data import DATA_DIRECTORY
from tools.testbed.finishes import FINISHES, render_finish
from tools.testbed.metrics import Metric, measure_min_times

LABELS = DATA_DIRECTORY / "finish" / "labels.csv"
PAPER_FINISHES = ("turning", "grinding", "horizontal_milling")
SUMMARY = (
    "{accuracy_percent:.1f}% ({accuracy_low_percent:.0f} to {accuracy_high_percent:.0f}); "
    "{refused_percent:.1f}% refused; {pass_blocked_percent:.1f}% labelled but cannot pass; "
    "{forced_accuracy_percent:.1f}% with no refusals; baseline {baseline_accuracy_percent:.0f}%"
)
CHANGES = {
    "rotated 90 degrees": np.rot90,
    "rotated 60 degrees": partial(rotate_image, angle_deg=60),
    "20% darker": partial(scale_exposure, gain=0.8),
    "20% brighter": partial(scale_exposure, gain=1.2),
    "magnified 1.3 times": partial(zoom_image, zoom=1.3),
    "magnified 0.7 times": partial(zoom_image, zoom=0.7),
}


def run() -> Iterator[Metric]:
    if LABELS.exists():
        labels = read_labels(LABELS, "label")
        trainer, glcm_trainer = Trainer(labels), Trainer(labels, Options("glcm-select"))
        yield from measure_accuracy("Six finishes", trainer, glcm_trainer, 90)
        subsets = (
            select_classes(trainer, PAPER_FINISHES),
            select_classes(glcm_trainer, PAPER_FINISHES),
        )
        yield from measure_accuracy("Turning, grinding and horizontal milling", *subsets, 95)
        yield from measure_perturbations(trainer)
        yield from measure_untrained_finishes(trainer)
        yield from measure_other_surfaces(trainer)
    else:
        yield Metric("Accuracy", "not run: no real data in ../shared/data")
    yield from measure_speed()


def measure_accuracy(
    name: str, trainer: Trainer, published: Trainer, target: float
) -> Iterator[Metric]:
    splits = [trainer.evaluate(seed).compute_metrics() for seed in range(5)]
    mean = {key: float(np.mean([metrics[key] for metrics in splits])) for key in splits[0]}
    met = round(mean["accuracy_percent"], 6) >= target
    yield Metric(f"{name}, `auto`, mean of five splits", SUMMARY.format(**mean), f"{target}%", met)
    per_split = ", ".join(f"{metrics['accuracy_percent']:.1f}%" for metrics in splits)
    yield Metric(f"{name}, `auto`, each split", per_split)
    yield Metric(f"{name}, `glcm-select`", SUMMARY.format(**published.evaluate().compute_metrics()))


def measure_perturbations(trainer: Trainer) -> Iterator[Metric]:
    examples, labels = trainer.examples, trainer.labels
    folds = examples.make_folds(FOLD_COUNT)
    models = list(map_in_threads(lambda f: Classifier.fit(trainer.options, examples[f[0]]), folds))
    expected = labels.values[np.concatenate([test for _, test in folds])]
    images = [read_image(path) for path in labels.images]
    for name, change in CHANGES.items():
        features = list(map_in_threads(lambda p, f=change: examples.extractor(f(p)), images))
        table = FeatureTable.from_dicts(features)
        finishes = [
            finish
            for model, (_, test) in zip(models, folds, strict=True)
            for finish in model.classify_images(table[test])
        ]
        correct = np.mean(np.array([finish.label for finish in finishes]) == expected)
        yield Metric(f"Six finishes, `auto`, {name}", f"{correct:.1%}; {describe_rates(finishes)}")


def measure_untrained_finishes(trainer: Trainer) -> Iterator[Metric]:
    """Leave out one class at a time. Every label that its images then get is wrong."""
    names, finishes = trainer.examples.labels, []
    for index, name in enumerate(names):
        others = select_classes(trainer, tuple(other for other in names if other != name))
        images = trainer.examples.originals[trainer.examples.classes == index]
        finishes += (
            class_results := Classifier.fit(trainer.options, others.examples).classify_images(
                images
            )
        )
        yield Metric(f"Untrained finish: {name}", describe_rates(class_results))
    confident = np.mean([(finish.probability or 0) >= 0.9 for finish in finishes])
    measured = f"{describe_rates(finishes)}; {confident:.1%} with a probability of 90% or more"
    yield Metric("Untrained finish: all six", measured)


def describe_rates(finishes: list[Finish]) -> str:
    refused = np.mean([bool(finish.refused) for finish in finishes])
    blocked = np.mean([bool(finish.pass_blocked) for finish in finishes])
    return f"{refused:.1%} refused; {blocked:.1%} labelled but cannot pass"


def measure_other_surfaces(trainer: Trainer) -> Iterator[Metric]:
    validator, data = FinishInputValidator.fit(trainer.examples), LABELS.parents[1]
    finish_images = [read_image(path) for path in trainer.labels.images[::3]]
    image_sets = {
        "blurred (σ = 3 px) finish": [cv2.GaussianBlur(p, (0, 0), 3) for p in finish_images]
    }
    for pattern in ("roughness/images/*", "rust/images/*", "spot/*.pgm"):
        image_sets[pattern.split("/")[0]] = [
            cv2.resize(
                grey(eight_bit(read_image(path))),
                finish_images[0].shape[::-1],
                interpolation=cv2.INTER_AREA,
            )
            for path in sorted(data.glob(pattern))
        ]
    for set_name, images in image_sets.items():
        refused = sum(
            map(bool, map(validator.find_refusal, map_in_threads(compute_multiscale, images)))
        )
        name = f"The six-finish model refuses {set_name} images at its own size"
        yield Metric(name, f"{refused} of {len(images)}")


def measure_speed() -> Iterator[Metric]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        table = write_frames(directory)
        finish = [sys.executable, "-m", "burnish_services", "finish"]
        call = partial(subprocess.run, check=True, capture_output=True)
        start = time.perf_counter()
        call([*finish, "train", table, "--out", directory / "model"])
        training_s = time.perf_counter() - start
        command = [*finish, "predict", directory / "model", directory / "ground-0.jpg"]
        (cold_s,) = measure_min_times(lambda: call(command), runs=3, clock=time.perf_counter)
    name = f"Training `auto` on 252 simulated 2048x1536 frames, on {count_cores()} cores"
    yield Metric(name, f"{training_s:.0f} s", "120 s", training_s < 120)
    yield Metric("One such frame, from a cold command", f"{cold_s:.2f} s", "1.5 s", cold_s < 1.5)


def write_frames(directory: Path) -> Path:
    """Write 252 files for timing: 12 images, each at 21 offsets."""

    def write_copies(part: tuple[str, int]) -> str:
        finish, seed = part
        image, lines = render_finish(finish, seed, (1536, 2048)), ""
        for number in range(21 * seed, 21 * seed + 21):
            name = f"{finish}-{number}"
            cv2.imwrite(str(directory / f"{name}.jpg"), np.roll(image, 17 * number, axis=0))
            lines += f"{name}.jpg,{finish}\n"
        return lines

    table = directory / "labels.csv"
    table.write_text(
        "image,label\n" + "".join(map_in_threads(write_copies, [*product(FINISHES, range(4))]))
    )
    return table


def select_classes(trainer: Trainer, names: tuple[str, ...]) -> Trainer:
    """Return a copy of `trainer` restricted to the classes `names`, reusing its features."""
    rows = np.flatnonzero(np.isin(trainer.labels.values, names))
    labels, classes = np.unique(trainer.labels.values[rows], return_inverse=True)
    subset = copy.copy(trainer)
    subset.examples = replace(trainer.examples[rows], labels=labels.tolist(), classes=classes)
    return subset
