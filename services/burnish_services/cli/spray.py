"""`burnish spray`: plan trials, train and evaluate models, predict and recommend settings."""

import argparse
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from burnish.errors import BurnishError, format_list
from burnish.files.tables import write_table
from burnish.learning.intervals import DEFAULT_LEVEL
from burnish.rounding import format_estimate
from burnish.spray.inputs import PAPER_FACTORS, Input, Value
from burnish.spray.methods import CHOICES
from burnish.spray.model import SprayModel
from burnish.spray.process_window import compute_process_window
from burnish.spray.recommend import recommend
from burnish.spray.settings import DEFAULT_PROBABILITY, Preference
from burnish.spray.specification import Limits, compute_verdict, validate_limits
from burnish.spray.table_prediction import predict_table
from burnish.spray.trials import Trials, read_trials
from burnish_services.cli import spray_options as options
from burnish_services.cli.output import enable_subcommands, print_rows, warn
from burnish_services.cli.validation import check_outputs, require_suffix

_BASELINE_NOTE = "The baseline is the error of predicting the mean, at the same held-out settings."


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommand = enable_subcommands(parser)

    subparser = add_subcommand("plan", run_plan)
    options.add_trial_arguments(subparser, required=False)
    subparser.add_argument(
        "--factor",
        action="append",
        type=options.parse_factor,
        metavar="NAME=LOW:HIGH|NAME=A,B",
        help="a factor of the initial design (default: the paper's five)",
    )
    subparser.add_argument(
        "--count", type=int, default=8, help="number of settings to add to a table"
    )
    subparser.add_argument(
        "--repeats",
        type=int,
        choices=range(1, 11),
        default=3,
        metavar="1..10",
        help="runs of each setting",
    )
    subparser.add_argument(
        "--out", type=Path, metavar="SHEET.csv", help="write a blank trials table"
    )

    subparser = add_subcommand(
        "train", run_train, plot="the process window through the midpoint of the ranges"
    )
    options.add_trial_arguments(subparser)
    subparser.add_argument(
        "--out", type=Path, required=True, metavar="MODEL", help="the model file to write"
    )
    subparser.add_argument(
        "--method",
        choices=CHOICES,
        default="auto",
        help="`auto` selects one per target by cross-validation",
    )

    subparser = add_subcommand("evaluate", run_evaluate, plot="each method's error")
    options.add_trial_arguments(subparser)
    subparser.add_argument(
        "--method", choices=CHOICES, action="append", help="a method to score (default: all)"
    )

    subparser = add_subcommand(
        "predict", run_predict, plot="the process window through the first row"
    )
    options.add_specification_arguments(subparser)
    subparser.add_argument("table", help="a table with one row per setting")
    subparser.add_argument("--level", type=float, default=DEFAULT_LEVEL, help="interval coverage")

    subparser = add_subcommand(
        "recommend", run_recommend, plot="the process window through the recommendation"
    )
    options.add_specification_arguments(subparser)
    subparser.add_argument(
        "--fix",
        action="append",
        type=options.parse_assignment,
        metavar="INPUT=VALUE",
        help="hold an input constant",
    )
    objective_group = subparser.add_mutually_exclusive_group()
    objective_group.add_argument(
        "--prefer",
        choices=get_args(Preference),
        default="most-margin",
        help="the objective among feasible settings",
    )
    objective_group.add_argument(
        "--maximise", metavar="COLUMN", help="prefer a high input or target"
    )
    objective_group.add_argument(
        "--minimise", metavar="COLUMN", help="prefer a low input or target"
    )
    subparser.add_argument(
        "--chance", type=float, default=DEFAULT_PROBABILITY, help="minimum conformance probability"
    )

    subparser = add_subcommand("announce", run_announce)
    subparser.add_argument("cell", help="the cell file")
    subparser.add_argument("part", help="the part's serial number")
    subparser.add_argument(
        "settings",
        nargs="+",
        type=options.parse_assignment,
        metavar="INPUT=VALUE",
        help="the value of each input",
    )
    subparser.add_argument("--recipe", help="the recipe whose limits judge the run")


def run_plan(arguments: argparse.Namespace) -> None:
    """Plan trials: an orthogonal array, or the most informative additions to a table."""
    from burnish.spray import planning

    if arguments.out and arguments.out.exists():
        raise BurnishError(f"{arguments.out} exists, and may hold readings. Name a new file.")
    check_outputs([arguments.out and require_suffix(arguments.out, ".csv")], [])
    targets: Sequence[str] = arguments.targets
    if arguments.table is None:
        factors: Sequence[Input] = arguments.factor or PAPER_FACTORS
        names = [*(factor.name for factor in factors), *targets]
        if len(set(names)) < len(names):
            raise BurnishError("two columns have the same name. Rename one.")
        settings = planning.plan_initial_trials(factors)
    elif arguments.factor:
        raise BurnishError("--factor cannot be used with a table, which defines the ranges.")
    else:
        trials = _load_trials(arguments)
        targets = trials.targets
        settings = planning.plan_next_trials(trials, arguments.count, arguments.repeats)
    # Randomise each replicate's run order, so that drift is not confounded with a factor.
    rng = random.Random(0)
    runs = [run for _ in range(arguments.repeats) for run in rng.sample(settings, len(settings))]
    if arguments.out:
        rows = ([*run.values(), *[""] * len(targets)] for run in map(_format_settings, runs))
        write_table(arguments.out, [*settings[0], *targets], rows)
        warn(
            f"Wrote {len(runs)} runs to {arguments.out}. Run them in order and enter the readings."
        )
    if arguments.json:
        fields = {"repeats": arguments.repeats, "reason_code": None}
        print_rows(({"settings": setting, **fields} for setting in settings), True)
    else:
        print_rows(map(_format_settings, settings), False)


def run_train(arguments: argparse.Namespace) -> None:
    """Train a model on a table of trials."""
    from burnish.spray import training

    check_outputs([arguments.out, arguments.plot], [arguments.table])
    trained = training.train(_load_trials(arguments), arguments.method)
    model = trained.save(arguments.out)
    card = model.card
    metrics = ("mae", "mape_percent", "baseline_mae", "baseline_mape_percent")
    rows = (
        {"target": column.name, "method": column.method}
        | {name: card.validation.get(f"{column.name} {name}") for name in metrics}
        | {"has_skill": column.has_skill, "reason_code": None}
        for column in card.targets
    )
    print_rows(rows, arguments.json)
    for message in (_BASELINE_NOTE, *trained.notes, *trained.skill_warnings):
        warn(message)
    warn(f"Inputs: {format_list([column.name for column in card.inputs if column.is_varying])}.")
    warn(f"Saved {arguments.out}, from {card.rows} rows at {card.settings} settings.")
    _plot_process_window(arguments, model, {}, {}, "the midpoint")


def run_evaluate(arguments: argparse.Namespace) -> None:
    """Compare the methods by cross-validation on held-out settings."""
    from burnish.spray import evaluation
    from burnish.spray.skill import describe_no_skill

    scores = evaluation.evaluate_methods(_load_trials(arguments), arguments.method)
    rows = (
        {"target": score.target, "method": score.method}
        | asdict(score.errors)
        | {"coverage_percent": score.coverage_percent, "picked": ", ".join(score.picked) or None}
        | {
            "baseline_mae": score.baseline and score.baseline.errors.mae,
            "baseline_mape_percent": score.baseline and score.baseline.errors.mape_percent,
            "has_skill": score.baseline and score.baseline.has_skill,
            "reason_code": None,
        }
        for score in scores
    )
    metrics = ["mae", "baseline_mae", "has_skill", "mse", "rmse", "mape_percent"]
    print_rows(rows, arguments.json, ["target", "method", *metrics, "coverage_percent", "picked"])
    warn(_BASELINE_NOTE)
    for target in dict.fromkeys(score.target for score in scores):
        compared = [
            (score.errors, score.baseline)
            for score in scores
            if score.target == target and score.baseline
        ]
        if not any(baseline.has_skill for _, baseline in compared):
            best = min(compared, key=lambda pair: pair[0].mae)
            warn(describe_no_skill(target, "no model beats", *best))
    if any(score.method == evaluation.NOISE_FLOOR_METHOD for score in scores):
        warn(f'"{evaluation.NOISE_FLOOR_METHOD}" is the noise floor, estimated from repeats.')
    else:
        warn("No setting is repeated, so the noise floor cannot be estimated.")
    if arguments.plot:
        from burnish.spray.plots import plot_scores

        plot_scores(scores, arguments.plot)


def run_predict(arguments: argparse.Namespace) -> int:
    """Predict each row of a table, with a verdict if limits are given."""
    model = _load_model(arguments.model)
    limits = validate_limits(model, options.collect_limits(arguments))
    results = list(predict_table(model, arguments.table, arguments.level))
    rows = (
        {"file": arguments.table, "row": row_result.row, "settings": row_result.settings}
        | _format_estimates(row_result.prediction.predicted, limits, arguments.json)
        | {"verdict": compute_verdict(row_result.prediction, limits) if limits else None}
        | {
            "refused": row_result.prediction.refused,
            "reason_code": row_result.prediction.reason_code,
        }
        for row_result in results
    )
    names = [f"{target.name} (interval)" for target in model.card.targets]
    print_rows(rows, arguments.json, ["row", *names, "verdict", "refused"])
    unreadable = [row_result for row_result in results if row_result.settings is None]
    for entry in unreadable[:10]:
        warn(str(entry.prediction.refused))
    first_predicted = next(
        (row_result for row_result in results if row_result.prediction.predicted), None
    )
    if first_predicted:
        _plot_process_window(
            arguments, model, limits, first_predicted.settings or {}, f"row {first_predicted.row}"
        )
    elif arguments.plot:
        warn("Every row was refused, so there is nothing to plot.")
    return 1 if unreadable else 0


def run_recommend(arguments: argparse.Namespace) -> None:
    """Find settings that meet a specification, or report the binding limit."""
    model, limits = _load_model(arguments.model), options.collect_limits(arguments)
    recommendation = recommend(
        model,
        limits,
        fixed=options.parse_settings(model.card.inputs, arguments.fix or []),
        prefer=arguments.prefer,
        maximise=arguments.maximise,
        minimise=arguments.minimise,
        chance=arguments.chance,
    )
    plotted_choice = recommendation.choice or recommendation.closest
    if arguments.json:
        fields = asdict(recommendation)
        choice = fields.pop("choice") or dict.fromkeys(("settings", "predicted", "chance"))
        print_rows([choice | fields], True)
    elif recommendation.choice:
        values = _format_settings(recommendation.choice.settings) | _format_estimates(
            recommendation.choice.predicted, validate_limits(model, limits), False
        )
        print_rows(({"column": name, "value": value} for name, value in values.items()), False)
        print(f"Conformance probability: {math.floor(100 * recommendation.choice.chance)}%")
    else:
        print(f"Refused: {recommendation.refused}")
    if plotted_choice:
        marker_label = "the recommendation" if recommendation.choice else "the closest candidate"
        _plot_process_window(arguments, model, limits, plotted_choice.settings, marker_label)


def run_announce(arguments: argparse.Namespace) -> None:
    """Announce a spray run to a running cell, and print its recorded verdict."""
    from burnish.config.cell import read_cell
    from burnish.messages.base import generate_id
    from burnish.messages.spray import DescribeSpray, SprayDescribed, SprayRun
    from burnish.runtime.client import connected
    from burnish_services.clients import spray

    with connected(read_cell(arguments.cell)) as client:
        described = client.send_command(DescribeSpray(), SprayDescribed)
        inputs = [Input(**column.model_dump()) for column in described.inputs]
        settings = options.parse_settings(inputs, arguments.settings)
        subject = {"part": arguments.part, "recipe": arguments.recipe}
        judged = spray.announce_run(
            client, SprayRun(input_id=generate_id(), settings=settings, **subject)
        )
    fields = judged.model_dump(include={"part", "verdict", "chance", "refused", "reason_code"})
    print_rows(
        [fields | _format_estimates(judged.predicted, judged.limits, arguments.json)],
        arguments.json,
    )


def _load_model(path: str) -> SprayModel:
    model = SprayModel(path)
    if names := [target.name for target in model.card.targets if not target.has_skill]:
        warn(f"The model has no skill for {format_list(names)}: it does not beat the mean.")
    return model


def _load_trials(arguments: argparse.Namespace) -> Trials:
    trials = read_trials(arguments.table, arguments.targets, arguments.inputs, arguments.categories)
    for message in trials.notes:
        warn(message)
    return trials


def _format_settings(settings: dict[str, Value]) -> dict[str, Any]:
    return {
        name: value if isinstance(value, str) or not value.is_integer() else int(value)
        for name, value in settings.items()
    }


def _format_estimates(
    predicted: Mapping[str, Any] | None, limits: Mapping[str, Any], as_json: bool
) -> dict[str, Any]:
    if as_json:
        return {
            "predicted": predicted
            and {name: vars(estimate) for name, estimate in predicted.items()}
        }
    return {
        f"{name} (interval)": format_estimate(
            (estimate.value, estimate.low, estimate.high), limits.get(name, ()), digits=4
        )
        for name, estimate in (predicted or {}).items()
    }


def _plot_process_window(
    arguments: argparse.Namespace,
    model: SprayModel,
    limits: Limits,
    around: dict[str, Value],
    marker_label: str,
) -> None:
    if arguments.plot:
        from burnish.spray.plots import plot_window

        window = compute_process_window(
            model, limits, around, getattr(arguments, "across", ()), points=81
        )
        min_probability = getattr(arguments, "chance", DEFAULT_PROBABILITY)
        plot_window(window, arguments.plot, marker_label, min_probability)
