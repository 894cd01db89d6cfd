"""`burnish laser plan|choose`."""

import argparse
from pathlib import Path

from burnish.calibration.store import read_calibration
from burnish.cleaning.choosing import MIN_TRIAL_COUNT, Choice, Goal, learn
from burnish.cleaning.looks import RustFeatures, view_tile
from burnish.cleaning.parameters import ParameterBounds, PassParameters
from burnish.cleaning.skill import validate_outcomes
from burnish.cleaning.trials import Trial, read_trials
from burnish.errors import BurnishError
from burnish.files.images import read_image
from burnish.files.tables import write_table
from burnish.reasons import Reason, ReasonCode
from burnish.rust.grades import DEFAULT_LIMITS
from burnish.rust.grading import load_segmenter
from burnish_services.cli.file_arguments import add_files_argument
from burnish_services.cli.output import Row, enable_subcommands, print_rows, process_files, warn
from burnish_services.cli.validation import check_outputs, create_number_parser

_MAX_PATCH_COUNT = 10_000
_HEAT_TINT_REASON = Reason(
    ReasonCode.HEAT_TINT,
    "The tile has blue or straw heat tint: the metal is overheated, or the camera is uncalibrated.",
)
_ALREADY_CLEAN_REASON = Reason(
    ReasonCode.INVALID_STATE, "The tile is clean already, and needs no pass."
)
_DEFAULT_RANGES = {
    "energy_mj": (1.5, 10.5),
    "frequency_khz": (20, 50),
    "speed_mm_s": (40, 200),
    "spacing_mm": (0.3, 1.0),
}
_parse_positive = create_number_parser(
    lambda value: 0.001 <= value <= 1e6, "from 0.001 to a million"
)
_parse_confidence = create_number_parser(
    lambda value: 0.5 <= value < 1, "a probability from 0.5 to below 1"
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommand = enable_subcommands(parser)
    plan_parser = add_subcommand("plan", run_plan)
    plan_parser.add_argument(
        "--out", type=Path, metavar="TABLE.csv", help="write the plan as a table to fill in"
    )
    plan_parser.add_argument(
        "--patches", type=int, default=64, help="number of patches (default: %(default)s)"
    )
    for name, default in _DEFAULT_RANGES.items():
        plan_parser.add_argument(
            f"--{name.replace('_', '-')}",
            type=_parse_positive,
            nargs=2,
            default=default,
            metavar=("LOW", "HIGH"),
            help=f"range of {name} (default: {default[0]} {default[1]})",
        )
    plan_parser.add_argument(
        "--pulse-ns",
        type=_parse_positive,
        nargs="+",
        default=(30, 60, 100, 200, 400),
        help="pulse widths in ns (default: 30 60 100 200 400)",
    )
    plan_parser.add_argument(
        "--max-power-w",
        type=_parse_positive,
        default=210,
        help="maximum average power in W (default: 210)",
    )

    choose_parser = add_subcommand(
        "choose", run_choose, plot="the trials' outcomes and the settings chosen"
    )
    choose_parser.add_argument("table", type=Path, metavar="TRIALS", help="the table of trials")
    add_files_argument(
        choose_parser, "images", "tile images (default: the heaviest rust in the trials)", nargs="*"
    )
    choose_parser.add_argument(
        "--method",
        choices=("auto", "random-search"),
        default="auto",
        help="selection method (default: %(default)s)",
    )
    choose_parser.add_argument(
        "--grade", choices=("A", "B"), default="B", help="target rust grade (default: %(default)s)"
    )
    choose_parser.add_argument(
        "--confidence",
        type=_parse_confidence,
        default=Goal.confidence,
        help="required probability of success (default: %(default)s)",
    )
    choose_parser.add_argument("--model", type=Path, help="model file from `burnish rust train`")
    choose_parser.add_argument(
        "--calibration",
        type=Path,
        metavar="FILE",
        help="calibration from `burnish station calibrate`",
    )


def run_plan(arguments: argparse.Namespace) -> None:
    """Plan a coupon: patches on scrap material, each swept once with different settings."""
    if not MIN_TRIAL_COUNT <= arguments.patches <= _MAX_PATCH_COUNT:
        raise BurnishError(f"--patches must be from {MIN_TRIAL_COUNT} to {_MAX_PATCH_COUNT:,}")
    if arguments.out and arguments.out.exists():
        raise BurnishError(
            f"{arguments.out} exists and may contain results. Choose a new file name."
        )
    ranges = {name: (min(span := getattr(arguments, name)), max(span)) for name in _DEFAULT_RANGES}
    bounds = ParameterBounds(
        pulse_ns=tuple(arguments.pulse_ns), max_power_w=arguments.max_power_w, **ranges
    )
    patches = list(enumerate(bounds.design_coupon(arguments.patches), 1))
    if arguments.out:
        names = ("patch", *PassParameters._fields, "grade_after", "damaged")
        write_table(
            arguments.out, names, ((patch, *settings, "", "") for patch, settings in patches)
        )
        warn(f"Fill in grade_after (A to D) and damaged (yes or no) in {arguments.out}.")
    print_rows(
        ({"patch": patch, **settings._asdict()} for patch, settings in patches), arguments.json
    )


def run_choose(arguments: argparse.Namespace) -> int:
    """Choose the fastest settings that are predicted to clean without damage."""
    check_outputs([arguments.plot], [arguments.table, *arguments.images])
    trials, segmenter = read_trials(arguments.table), load_segmenter(arguments.model)
    goal = Goal(getattr(DEFAULT_LIMITS, arguments.grade.lower()), arguments.confidence)
    try:
        chooser = learn(trials, goal, method=arguments.method)
    except BurnishError as error:
        raise BurnishError(f"{arguments.table}: {error}", error.code) from error
    calibration = read_calibration(arguments.calibration) if arguments.calibration else None
    skills = validate_outcomes(trials, goal.max_rust_fraction) if arguments.method == "auto" else []
    for skill in skills:
        warn(skill.format_summary())
    scores = {name: value for skill in skills for name, value in skill.to_fields().items()}

    def format_rows(result: tuple[Row, Choice]) -> list[Row]:
        return [{**row, **scores} if arguments.json else row for row in _format_choice(result)]

    def choose_for_tile(file: str) -> tuple[Row, Choice]:
        view = view_tile(read_image(file), segmenter, calibration=calibration)
        if view.look and view.needs_cleaning(goal.max_rust_fraction):
            choice = chooser.choose(view.look)
        elif view.damaged:
            choice = Choice(**_HEAT_TINT_REASON.to_fields())
        elif view.rust.refused:
            choice = Choice(refused=view.rust.refused, reason_code=view.rust.reason_code)
        else:
            choice = Choice(**_ALREADY_CLEAN_REASON.to_fields())
        return {"grade": view.rust.grade}, choice

    results: dict[str, tuple[Row, Choice]] = {}
    if arguments.images:
        status = process_files(
            arguments.images, choose_for_tile, format_rows, arguments.json, measurements=results
        )
    else:
        status, results[""] = 0, ({}, chooser.choose(_find_heaviest_rust(trials)))
        print_rows(format_rows(results[""]), arguments.json)
    if arguments.plot:
        from burnish.cleaning.plots import plot_trials

        chosen_settings = [choice.settings for _, choice in results.values() if choice.settings]
        plot_trials(arguments.plot, trials, goal.max_rust_fraction, chosen_settings)
    return status


def _format_choice(result: tuple[Row, Choice]) -> list[Row]:
    tile, fields = result[0], {**vars(result[1])}
    settings = fields.pop("settings")
    setting_fields = settings._asdict() if settings else dict.fromkeys(PassParameters._fields)
    return [{**tile, **setting_fields, **fields}]


def _find_heaviest_rust(trials: list[Trial]) -> RustFeatures:
    return max(
        (trial.before for trial in trials),
        key=lambda rust_features: (rust_features.darkness, rust_features.fraction),
    )
