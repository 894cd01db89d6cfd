"""`burnish quality`: gauge studies, capability, control charts, reports and the golden set."""

import argparse
from pathlib import Path

from burnish.quality.control import DEFAULT_RULES, MAX_SUBGROUP_SIZE, RULE_DESCRIPTIONS
from burnish_services.cli import quality_records, quality_statistics
from burnish_services.cli.cell_options import DEFAULT_CELL, add_by_argument, add_cell_argument
from burnish_services.cli.output import enable_subcommands
from burnish_services.cli.record_options import add_time_range
from burnish_services.cli.validation import create_number_parser, parse_fraction, parse_positive

_parse_finite = create_number_parser(lambda _: True, "a number")


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommand = enable_subcommands(parser)
    parsers = {
        "grr": add_subcommand("grr", quality_statistics.run_grr, plot="the variation"),
        "type1": add_subcommand("type1", quality_statistics.run_type1, plot="the readings"),
        "bias": add_subcommand("bias", quality_statistics.run_bias, plot="the biases"),
        "capability": add_subcommand(
            "capability", quality_statistics.run_capability, plot="the histogram"
        ),
        "chart": add_subcommand("chart", quality_statistics.run_chart, plot="the charts"),
    }
    for subparser in parsers.values():
        subparser.add_argument(
            "source",
            nargs="?",
            type=Path,
            default=DEFAULT_CELL,
            metavar="TABLE",
            help="a table, or a cell file (.toml) to read that cell's journal "
            f"(default: {DEFAULT_CELL})",
        )
        subparser.add_argument("--column", help="the table's column of values (default: value)")
    parsers["baseline"] = add_subcommand(
        "baseline", quality_records.run_baseline, plot="the charts"
    )
    parsers["report"] = add_subcommand("report", quality_records.run_report)
    parsers["qualify"] = add_subcommand("qualify", quality_records.run_qualify)
    for name in "baseline", "report", "qualify":
        add_cell_argument(parsers[name])
    add_by_argument(parsers["baseline"])
    _add_selection_options(parsers)
    _add_study_options(parsers)
    _add_process_options(parsers)
    _add_golden_commands(add_subcommand("golden", quality_records.run_golden))


def _add_selection_options(parsers: dict[str, argparse.ArgumentParser]) -> None:
    for name in "bias", "capability", "chart", "baseline", "report", "qualify":
        add_time_range(parsers[name], "journal records ")
        parsers[name].add_argument("--lot", help="only the journal's parts of this lot")
    for name in "bias", "capability", "chart", "baseline", "qualify":
        parsers[name].add_argument("--recipe", help="the recipe, if the cell has several")
    for name in "bias", "capability", "chart", "baseline":
        parsers[name].add_argument(
            "--quantity",
            help="the journal's quantity, such as ra_um (default: the one with limits)"
            + "; gauge.ra_um selects the gauge's readings, and gauge_error.ra_um the model's errors"
            * (name != "bias"),
        )
    for name, default in ("report", "production.html"), ("qualify", "qualification.html"):
        parsers[name].add_argument(
            "--out",
            type=Path,
            default=Path(default),
            metavar="FILE.html",
            help=f"the page to write (default: {default})",
        )


def _add_study_options(parsers: dict[str, argparse.ArgumentParser]) -> None:
    for name in "grr", "type1":
        add_option = parsers[name].add_argument
        add_option("--study", metavar="ID", help="the journal's study (default: the latest)")
        add_option("--tolerance", type=parse_positive, help="the upper limit minus the lower one")
        add_option(
            "--sigmas",
            type=parse_positive,
            default=6,
            help="the gauge's spread, in standard deviations (default: 6)",
        )
    parsers["grr"].add_argument(
        "--alpha",
        type=parse_fraction,
        default=0.25,
        help="pool the interaction if its p-value exceeds this (default: 0.25)",
    )
    add_option = parsers["type1"].add_argument
    add_option("--reference", type=_parse_finite, help="the part's reference value")
    add_option(
        "--fraction",
        type=parse_fraction,
        default=0.2,
        help="the fraction of the tolerance that the gauge may use (default: 0.2)",
    )


def _add_process_options(parsers: dict[str, argparse.ArgumentParser]) -> None:
    for name in "bias", "capability":
        parsers[name].add_argument(
            "--level", type=parse_fraction, default=0.9, help="the confidence level (default: 0.9)"
        )
    for name in "capability", "chart", "baseline":
        parsers[name].add_argument(
            "--subgroup-size",
            type=int,
            choices=range(1, MAX_SUBGROUP_SIZE + 1),
            metavar="N",
            help="consecutive values per subgroup (default: by a table's subgroup or sample "
            "column, or 1)",
        )
    add_option = parsers["capability"].add_argument
    add_option("--baseline", type=int, metavar="N", help="use only the first N subgroups")
    add_option("--min", type=_parse_finite, help="the lower limit (default: the recipe's)")
    add_option("--max", type=_parse_finite, help="the upper limit (default: the recipe's)")
    add_option(
        "--distribution",
        choices=["auto", "normal", "lognormal"],
        default="auto",
        help="the distribution of the values (default: lognormal if they are skewed)",
    )
    add_option(
        "--within-df",
        type=parse_positive,
        metavar="DF",
        help="the degrees of freedom for the Cp and Cpk intervals (default: those of the ranges)",
    )
    for name in "chart", "baseline":
        add_option = parsers[name].add_argument
        add_option("--log", action="store_true", help="chart logarithms, for skewed values")
        add_option(
            "--rules",
            type=_parse_rules,
            metavar="N,N",
            help=f"Nelson's rules, or all (default: {','.join(map(str, DEFAULT_RULES))})",
        )
    parsers["chart"].add_argument(
        "--baseline",
        type=int,
        metavar="N",
        help="take the limits from the first N points (default: the frozen limits, or a table's "
        "rows whose baseline or trial column is true, or all points)",
    )


def _add_golden_commands(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["add", "remove", "check"], help="what to do")
    parser.add_argument(
        "operands",
        nargs="*",
        metavar="[CELL] PART",
        help=f"the cell file (.toml, default: {DEFAULT_CELL}), and the parts to add or remove",
    )
    parser.add_argument("--reason", default="", metavar="TEXT", help="why the parts are removed")
    parser.add_argument(
        "--model", help="check this candidate instead: a file, or a stored model's hash"
    )
    parser.add_argument("--slot", help="the candidate's key in the cell file")
    add_by_argument(parser)


def _parse_rules(text: str) -> list[int]:
    names = {str(rule): rule for rule in RULE_DESCRIPTIONS}
    requested = names if text == "all" else [name.strip() for name in text.split(",")]
    if not set(requested) <= names.keys():
        raise argparse.ArgumentTypeError(f"{text!r} is not `all` or a list of numbers from 1 to 8")
    return sorted({names[name] for name in requested})
