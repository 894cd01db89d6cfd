"""`burnish model`: list, monitor, retrain, compare and switch a cell's models."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from burnish.config.cell import Cell, read_cell
from burnish.errors import BurnishError
from burnish.learning.model_file import Card, read_model
from burnish.learning.store import ModelStore
from burnish.messages.audit import ModelChanged
from burnish.records import comparison, retraining, switching
from burnish.records.drift import compute_gauge_checks, read_latest_checks
from burnish.records.slots import get_slots
from burnish.runtime.job_lock import is_job_running
from burnish.storage.journal import Journal
from burnish_services.cli.bit_depth import add_bit_depth_argument
from burnish_services.cli.cell_options import add_by_argument, add_cell_argument
from burnish_services.cli.output import Row, enable_subcommands, print_rows, warn

_CHANGE_COLUMNS = ["time", "slot", "action", "model", "replaced", "by"]
_SCORE_COLUMNS = ["readings", "refused", "mae", "mape_percent", "bias", "coverage_percent"]
_ADVICE = {
    "better": "Switch to the candidate.",
    "worse": "Keep the model in use.",
    "no clear difference": "Keep the model in use, or gauge more parts and compare again.",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommand = enable_subcommands(parser)
    handlers = {
        "list": run_list,
        "history": run_history,
        "drift": run_drift,
        "retrain": run_retrain,
        "compare": run_compare,
        "use": run_use,
        "rollback": run_rollback,
    }
    parsers = {name: add_subcommand(name, handler) for name, handler in handlers.items()}
    for subparser in parsers.values():
        add_cell_argument(subparser)
    for name in "compare", "use":
        parsers[name].add_argument(
            "model", metavar="MODEL", help="a file, or a stored model's hash"
        )
    for name in "retrain", "compare", "use", "rollback":
        parsers[name].add_argument("--slot", help="the model's key in the cell file")
    for name in "retrain", "use", "rollback":
        add_by_argument(parsers[name])
    add_bit_depth_argument(parsers["retrain"])
    add_option = parsers["retrain"].add_argument
    add_option(
        "--labels",
        type=Path,
        help="also train on this label table, such as the original training set",
    )
    add_option("--method", help="the training method (default: the active model's)")
    add_option("--all", action="store_true", help="train on all gauged parts, with none held out")
    parsers["compare"].add_argument(
        "--unseen",
        action="store_true",
        help="assert that neither model was trained on the parts that predate it",
    )


def run_list(arguments: argparse.Namespace) -> None:
    """List the active models and the others in the cell's model store."""
    cell = read_cell(arguments.cell)
    rows = list(_iter_model_rows(cell))
    columns = ["model", "kind", "in_use", "method", "trained_at", "simulated", "problem"]
    print_rows(rows, arguments.json, columns)
    if not rows:
        warn(f"{cell.name} has no models.")


def run_history(arguments: argparse.Namespace) -> None:
    """List every model change, with its author and time."""
    with Journal(read_cell(arguments.cell).state) as journal:
        changes = switching.read_model_changes(journal)
    _print_changes(changes, arguments.json)
    if not changes:
        warn("No change of model is recorded.")


def run_drift(arguments: argparse.Namespace) -> None:
    """Show the drift checks on gauge readings and on images."""
    cell = read_cell(arguments.cell)
    with Journal(cell.state) as journal:
        recorded = [
            check for check in read_latest_checks(journal).values() if check.check != "gauge"
        ]
        checks = [*compute_gauge_checks(cell, journal), *recorded]
    rows = [check.model_dump(mode="json") for check in checks]
    print_rows(rows, arguments.json, ["check", "model", "recipe", "drifting", "summary"])
    if not rows:
        warn(
            f"No drift check has run yet. The first needs one gauge reading "
            f"or {cell.drift.pictures} images."
        )


def run_retrain(arguments: argparse.Namespace) -> None:
    """Train on the gauged parts and compare with the active model, without switching."""
    cell = read_cell(arguments.cell)
    training = retraining.retrain(
        cell,
        arguments.slot,
        by=arguments.by,
        labels=arguments.labels,
        method=arguments.method,
        hold_out=not arguments.all,
        warn=warn,
    )
    try:
        comparisons = comparison.compare(cell, training.model, training.slot)
    except BurnishError:
        comparisons = []
        warn(
            "The models were not compared: no gauged part is new to both models. "
            "Gauge more parts, then run `burnish model compare`."
        )
    if arguments.json:
        fields = training.model_dump(include={"model", "parent", "slot", "by", "parts"})
        print_rows([{**fields, "comparisons": list(map(asdict, comparisons))}], True)
    else:
        _print_comparisons(comparisons)
        print(
            f"To switch: burnish model use {arguments.cell} {training.model} --slot {training.slot}"
        )


def run_compare(arguments: argparse.Namespace) -> None:
    """Compare a model with the active one, on gauged parts that neither was trained on."""
    comparisons = comparison.compare(
        read_cell(arguments.cell), arguments.model, arguments.slot, assume_held_out=arguments.unseen
    )
    if arguments.json:
        print_rows(map(asdict, comparisons), True)
    else:
        _print_comparisons(comparisons)


def run_use(arguments: argparse.Namespace) -> None:
    """Activate a model. A running cell loads it after the current job."""
    cell = _read_cell_to_switch(arguments.cell)
    change = switching.use_model(cell, arguments.model, arguments.slot, by=arguments.by)
    _print_changes([change], arguments.json)


def run_rollback(arguments: argparse.Namespace) -> None:
    """Undo the last model change. Repeat to undo earlier ones."""
    cell = _read_cell_to_switch(arguments.cell)
    _print_changes([switching.roll_back(cell, arguments.slot, by=arguments.by)], arguments.json)


def _read_cell_to_switch(path: Path) -> Cell:
    cell = read_cell(path)
    if is_job_running(cell.state):
        warn("Waiting for the running job to end.")
    return cell


def _iter_model_rows(cell: Cell) -> Iterator[Row]:
    stored_paths = sorted(
        ModelStore(cell.state).directory.glob("*.burnish"), key=lambda p: -p.stat().st_mtime
    )
    listed_hashes = set()
    for slot, path in [*get_slots(cell).items(), *((None, path) for path in stored_paths)]:
        try:
            model = read_model(path, Card)
        except BurnishError as error:
            yield {"model": None, "in_use": slot, "problem": str(error)}
            continue
        if slot or model.hash not in listed_hashes:
            listed_hashes.add(model.hash)
            card = model.card.model_dump(mode="json")
            trained_at = model.card.trained_at.isoformat(timespec="seconds")
            yield {"model": model.hash, "in_use": slot, **card, "trained_at": trained_at}


def _print_changes(changes: Sequence[ModelChanged], as_json: bool) -> None:
    rows = [
        {
            **change.model_dump(include={*_CHANGE_COLUMNS}),
            "time": change.time.isoformat(timespec="seconds"),
        }
        for change in changes
    ]
    print_rows(rows, as_json, _CHANGE_COLUMNS)


def _print_comparisons(comparisons: Sequence[comparison.Comparison]) -> None:
    rows = [
        {"quantity": result.quantity, "role": role, **asdict(score)}
        for result in comparisons
        for role, score in (("in use", result.current), ("candidate", result.candidate))
    ]
    print_rows(rows, False, ["quantity", "role", "model", *_SCORE_COLUMNS])
    for result in comparisons:
        print(describe_comparison(result))


def describe_comparison(result: comparison.Comparison) -> str:
    """Return the finding, the change in mean absolute error and the recommended action."""
    finding = (
        f"{result.quantity}: {result.finding} ({result.parts} parts predicted by both models)."
    )
    if result.gain is None or result.gain_low is None or result.gain_high is None:
        return f"{finding} Gauge more parts: at least {comparison.MIN_PART_COUNT} are required."
    return (
        f"{finding} Switching to the candidate changes the mean absolute error by "
        f"{-result.gain:+.3g} (90% confidence interval: {-result.gain_high:+.3g} to "
        f"{-result.gain_low:+.3g}; negative is better). {_ADVICE[result.finding]}"
    )
