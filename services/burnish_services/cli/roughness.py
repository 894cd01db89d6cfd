"""`burnish roughness train|predict|evaluate`."""

import argparse
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from burnish.errors import BurnishError
from burnish.learning.intervals import DEFAULT_LEVEL
from burnish.roughness.methods import FEATURE_GROUPS, METHODS, Kernel, Method
from burnish.texture.recipe import get_group
from burnish.topography.measurand import QUANTITIES, Parameter
from burnish_services.cli.file_arguments import add_files_argument
from burnish_services.cli.filter_options import add_filter_arguments, get_stated_settings
from burnish_services.cli.output import Row, enable_subcommands, print_rows, process_files, warn
from burnish_services.cli.training_options import (
    add_label_arguments,
    warn_if_simulated,
)
from burnish_services.cli.validation import check_outputs, create_number_parser, parse_positive

if TYPE_CHECKING:
    from burnish.roughness.examples import Sources

_METRICS = [
    "mape_percent",
    "baseline_mape_percent",
    "within_10_percent",
    "coverage_percent",
    "interval_percent",
    "noise_floor_percent",
]
_FEASIBILITY_COLUMNS = [
    "pass_percent",
    "fail_percent",
    "measure_percent",
    "false_accept_percent",
    "false_accept_upper_percent",
]
_parse_level = create_number_parser(lambda value: 0.5 <= value <= 0.999, "between 0.5 and 0.999")


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommand = enable_subcommands(parser)

    train_parser = add_subcommand("train", run_train, plot="predicted against measured Ra")
    _add_learning_options(train_parser, training=True)
    train_parser.add_argument(
        "--calibration",
        type=Path,
        metavar="FILE",
        help="the station calibration under which the images were taken, for narrower intervals "
        "on a checked station",
    )

    predict_parser = add_subcommand("predict", run_predict, plot="each image's map of Ra")
    predict_parser.add_argument("model", type=Path, metavar="MODEL", help="a roughness model")
    add_files_argument(predict_parser)
    _add_limit_options(predict_parser)

    evaluate_parser = add_subcommand("evaluate", run_evaluate, plot="predicted against measured Ra")
    _add_learning_options(evaluate_parser, training=False)
    evaluate_parser.add_argument(
        "--verified", action="store_true", help="evaluate the mode for a checked station"
    )
    evaluate_parser.epilog = (
        "Repeat --method, --features and --kernel to compare every combination."
    )


def run_train(arguments: argparse.Namespace) -> None:
    """Train a roughness model on labelled images, and report its cross-validated error."""
    from burnish.calibration.store import read_calibration
    from burnish.roughness import training
    from burnish.roughness.examples import measure

    limits_um = _get_limits(arguments)
    method = Method(arguments.method or "auto", arguments.features or (), arguments.kernel or "rbf")
    if arguments.kernel and not method.is_svr:
        raise BurnishError(f"--kernel is for the SVR methods, not {method.name}")
    calibration = read_calibration(arguments.calibration) if arguments.calibration else None
    sources = replace(_read_sources(arguments), simulated=arguments.simulated)
    examples = measure(sources, [method], arguments.network, warn)
    card, evaluation = training.train(
        examples,
        arguments.out,
        method,
        arguments.level,
        warn,
        calibration=calibration,
        limits_um=limits_um,
    )
    card_fields = card.model_dump(include={"method", "images", "specimens"})
    row = {"model": str(arguments.out), **card_fields, **card.validation, **card.settings}
    row |= {"reason_code": None, **card.labels.measurand.model_dump()}
    row["features"] = ",".join(dict.fromkeys(map(get_group, card.inputs)))
    verified = ["verified_mape_percent", "verified_interval_percent"] * bool(card.verified)
    print_rows(
        [row],
        arguments.json,
        ["model", "parameter", "cutoff_mm", *card_fields, *_METRICS, *verified, "features"],
    )
    if arguments.plot:
        from burnish.roughness.plots import plot_evaluations

        plot_evaluations(arguments.plot, {method.name: evaluation})


def run_predict(arguments: argparse.Namespace) -> int:
    """Estimate the roughness of each image, with an interval or a refusal."""
    from burnish.files.images import read_image
    from burnish.roughness.model import Estimate
    from burnish.roughness.reader import RoughnessReader

    limits = _get_limits(arguments)
    check_outputs([arguments.plot], [arguments.model, *arguments.images])
    reader = RoughnessReader(arguments.model)
    estimates: dict[str, Estimate] = {}
    warn_if_simulated(reader.model.file)
    if reader.model.setup_error:
        warn(f"{arguments.model} has format 1, so its intervals are widened. Retrain it.")

    def to_rows(estimate: Estimate) -> Iterator[Row]:
        verdict = estimate.verdict(minimum_um=arguments.min_um, maximum_um=arguments.max_um)
        yield {**vars(estimate), "verdict": verdict if any(limits) else None}

    columns = [
        "file",
        *QUANTITIES.values(),
        "low_um",
        "high_um",
        "verdict",
        "pass_blocked",
        "refused",
    ]
    status = process_files(
        arguments.images,
        lambda file: reader.read(read_image(file)),
        to_rows,
        arguments.json,
        columns,
        estimates if arguments.plot else None,
        limits,
    )
    if estimates:
        from burnish.roughness.plots import plot_maps

        plot_maps(arguments.plot, [(f, estimates[f]) for f in arguments.images if f in estimates])
    return status


def run_evaluate(arguments: argparse.Namespace) -> None:
    """Compare methods by nested cross-validation, grouped by specimen."""
    from burnish.roughness import training
    from burnish.roughness.diagnostics import iter_warnings
    from burnish.roughness.examples import measure
    from burnish.roughness.feasibility import compute_feasibility, list_feasibility_warnings

    minimum_um, maximum_um = _get_limits(arguments)
    limits = {"minimum_um": minimum_um, "maximum_um": maximum_um}
    methods = dict.fromkeys(
        Method(name, features, kernel if Method(name).is_svr else "rbf")
        for name, features, kernel in product(
            arguments.method or ["auto", "ipso-svr"],
            arguments.features or [()],
            arguments.kernel or ["rbf"],
        )
    )
    sources = _read_sources(arguments)
    examples = measure(sources, methods, arguments.network, warn)
    evaluations, warnings = {}, {}

    def iter_rows() -> Iterator[Row]:
        for method in methods:
            evaluation = training.evaluate_method(
                examples, method, arguments.level, verified=arguments.verified
            )
            groups = [g for g in method.groups if g in examples.extractor.recipe.groups]
            kernel = method.kernel if method.is_svr else None
            labels = {"method": method.name, "kernel": kernel, "features": ",".join(groups)}
            evaluations[" ".join(filter(None, labels.values()))] = evaluation
            method_warnings = iter_warnings(
                examples, method, evaluation.predicted_um, arguments.level
            )
            warnings.update(dict.fromkeys(method_warnings))
            mode = "verified" if arguments.verified else "unverified"
            row = {**labels, **evaluation.metrics, "interval_mode": mode, "reason_code": None}
            if minimum_um or maximum_um:
                row |= asdict(compute_feasibility(evaluation, **limits))
                for warning in list_feasibility_warnings(evaluation, **limits):
                    warnings[f"{method.name}: {warning}"] = None
            yield row | examples.provenance.measurand.model_dump()

    print_rows(
        iter_rows(),
        arguments.json,
        ["method", *_METRICS, "refused_percent", *_FEASIBILITY_COLUMNS, "kernel", "features"],
    )
    for warning in warnings:
        warn(warning)
    if arguments.plot:
        from burnish.roughness.plots import plot_evaluations

        plot_evaluations(arguments.plot, evaluations)


def _read_sources(arguments: argparse.Namespace) -> Sources:
    """Read the label table, and check that the outputs are writable and overwrite no input."""
    from burnish.roughness.examples import Sources
    from burnish.roughness.labels import read_roughness_labels

    settings = get_stated_settings(arguments)
    labels = read_roughness_labels(
        arguments.labels, arguments.parameter, settings=settings, warn=warn
    )
    check_outputs([arguments.out, arguments.plot], [labels.path, *labels.images])
    return Sources.from_labels(labels, warn)


def _get_limits(arguments: argparse.Namespace) -> tuple[float | None, float | None]:
    minimum_um, maximum_um = arguments.min_um, arguments.max_um
    if minimum_um and maximum_um and minimum_um > maximum_um:
        raise BurnishError(f"--min-um {minimum_um:g} is above --max-um {maximum_um:g}")
    return minimum_um, maximum_um


def _add_limit_options(parser: argparse.ArgumentParser) -> None:
    for end in "min", "max":
        parser.add_argument(
            f"--{end}-um",
            type=parse_positive,
            metavar="LIMIT",
            help=f"the {end}imum of the model's parameter for a pass, in µm",
        )


def _add_learning_options(parser: argparse.ArgumentParser, *, training: bool) -> None:
    action = "store" if training else "append"
    add_label_arguments(parser, "ra_um", training=training)
    parser.add_argument(
        "--parameter",
        type=str.capitalize,
        choices=get_args(Parameter),
        help="the parameter to learn (default: Ra, or the only one in the table)",
    )
    add_filter_arguments(parser)
    _add_limit_options(parser)
    parser.add_argument(
        "--method",
        action=action,
        choices=METHODS,
        help="the regression method (auto; `evaluate` also runs ipso-svr)",
    )
    parser.add_argument(
        "--features",
        action=action,
        type=_parse_groups,
        metavar="A,B",
        help=f"feature groups that replace the method's default: {', '.join(FEATURE_GROUPS)}",
    )
    parser.add_argument(
        "--kernel",
        action=action,
        choices=get_args(Kernel),
        help="the kernel of the SVR methods (rbf)",
    )
    parser.add_argument(
        "--level", type=_parse_level, default=DEFAULT_LEVEL, help="the intervals' coverage (0.9)"
    )


def _parse_groups(text: str) -> tuple[Any, ...]:
    groups: tuple[Any, ...] = tuple(name.strip().lower() for name in text.split(","))
    try:
        return Method(features=groups).groups
    except BurnishError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
