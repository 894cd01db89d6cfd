"""`burnish finish train|predict|evaluate`."""

import argparse
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from burnish.calibration.store import read_calibration
from burnish.errors import BurnishError
from burnish.finish.methods import METHODS, Options
from burnish.finish.model import FinishModel
from burnish_services.cli.features import extract_file
from burnish_services.cli.file_arguments import add_files_argument
from burnish_services.cli.output import enable_subcommands, print_rows, process_files, warn
from burnish_services.cli.training_options import (
    add_label_arguments,
    read_checked_labels,
    warn_if_simulated,
)
from burnish_services.cli.validation import check_outputs, create_number_parser

if TYPE_CHECKING:
    from burnish.files.labels import Labels
    from burnish.finish.training import Trainer

_METRICS = [
    "accuracy_percent",
    "accuracy_low_percent",
    "accuracy_high_percent",
    "baseline_accuracy_percent",
    "refused_percent",
]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(note=cache(warn))  # Print each warning once across methods.
    add_subcommand = enable_subcommands(parser)
    train_parser = add_subcommand("train", run_train)
    predict_parser = add_subcommand("predict", run_predict)
    evaluate_parser = add_subcommand(
        "evaluate", run_evaluate, plot="the confusion matrix and the feature ranking"
    )
    for action in (train_parser, evaluate_parser):
        add_label_arguments(action, "label", training=action is train_parser)
        action.add_argument(
            "--classifier",
            action="append",
            choices=("tree", "knn", "forest", "svm"),
            help="narrow glcm-select's search to this classifier",
        )
        action.add_argument(
            "--threshold",
            action="append",
            type=create_number_parser(lambda value: 0 < value <= 1, "above 0 and at most 1"),
            help="glcm-select's fraction of discriminant power; 1 selects all 21 features",
        )
    train_parser.add_argument(
        "--method", choices=METHODS, default="auto", help="the classification method (auto)"
    )
    train_parser.add_argument(
        "--calibration",
        type=Path,
        metavar="FILE",
        help="the station calibration under which the images were taken",
    )
    evaluate_parser.add_argument(
        "--method", action="append", choices=METHODS, help="a method to compare, repeatable (all)"
    )
    predict_parser.add_argument("model", type=Path, metavar="MODEL", help="a finish model")
    add_files_argument(predict_parser)


def run_train(arguments: argparse.Namespace) -> None:
    """Train a finish classifier on labelled images, and report its cross-validated accuracy."""
    output_path = arguments.out
    if arguments.method != "glcm-select" and (arguments.classifier or arguments.threshold):
        raise BurnishError("--classifier and --threshold need --method glcm-select")
    check_outputs([output_path], [arguments.calibration] if arguments.calibration else [])
    calibration = arguments.calibration and read_calibration(arguments.calibration)
    trainer = _create_trainer(read_checked_labels(arguments), arguments, arguments.method)
    card = trainer.save(output_path, simulated=arguments.simulated, calibration=calibration)
    sizes = {"classes": len(card.labels), "images": card.images, "specimens": card.specimens}
    row = {"model": str(output_path), "method": card.method, **sizes, **card.validation}
    warn(f"Chose {card.choice}.")
    row |= {"has_skill": card.has_skill, "choice": card.choice, "reason_code": None}
    print_rows([row], arguments.json, ["model", "method", *sizes, *_METRICS])


def run_predict(arguments: argparse.Namespace) -> int:
    """Classify the finish in each image."""
    model = FinishModel(arguments.model)
    warn_if_simulated(model.file)

    columns = ["file", "label", "probability", "refused", "pass_blocked"]
    return process_files(
        arguments.images,
        partial(extract_file, model.extractor),
        lambda features: [vars(model.predict_features(features))],
        arguments.json,
        columns,
    )


def run_evaluate(arguments: argparse.Namespace) -> None:
    """Compare methods by nested cross-validation, grouped by specimen."""
    labels = read_checked_labels(arguments)
    methods = dict.fromkeys(arguments.method or METHODS)
    evaluations = [_create_trainer(labels, arguments, method).evaluate() for method in methods]
    rows = [
        {
            "method": evaluation.method,
            **evaluation.compute_metrics(),
            "has_skill": evaluation.has_skill,
            "labels": evaluation.examples.labels,
            "confusion": evaluation.compute_confusion().tolist(),
            "reason_code": None,
        }
        for evaluation in evaluations
    ]
    print_rows(rows, arguments.json, ["method", *_METRICS, "forced_accuracy_percent"])
    if arguments.plot:
        from burnish.finish.plots import plot_evaluations

        plot_evaluations(arguments.plot, evaluations)


def _create_trainer(labels: Labels, arguments: argparse.Namespace, method: str) -> Trainer:
    from burnish.finish.training import Trainer

    search_space = arguments.classifier or (), arguments.threshold or ()
    options = Options(method, arguments.network, *search_space)
    return Trainer(labels, options, arguments.note)
