"""`burnish topography measure`."""

import argparse
from dataclasses import replace

from burnish.errors import BurnishError
from burnish.topography.heights import InstrumentSettings
from burnish.topography.measurement import measure_topography
from burnish.topography.reading import has_topography_suffix, read_topography
from burnish.topography.result import TopographyResult
from burnish_services.cli.file_arguments import add_files_argument
from burnish_services.cli.filter_options import add_filter_arguments, parse_non_negative
from burnish_services.cli.output import enable_subcommands, process_files, warn
from burnish_services.cli.validation import check_outputs

_COLUMNS = [
    *("file", "ra_um", "rq_um", "rz_um", "rp_um", "rv_um", "rt_um", "rsk", "rku"),
    *("sa_um", "sq_um", "sz_um", "ssk", "sku", "refused"),
]


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommand = enable_subcommands(parser)
    parser = add_subcommand("measure", run_measure, plot="each profile or map, with its filter")
    add_files_argument(parser, "files", "instrument files", name_filter=has_topography_suffix)
    add_filter_arguments(parser)
    parser.add_argument(
        "--range-mm",
        nargs=2,
        type=parse_non_negative,
        metavar=("START", "END"),
        help="the part of a profile to use (default: the file's cursors, or all of it)",
    )
    parser.add_argument(
        "--units",
        nargs=2,
        metavar=("X", "Z"),
        help="the units of a table whose header states none, such as `mm um`",
    )
    parser.add_argument(
        "--prefiltered",
        action="store_true",
        help="the instrument has filtered these profiles at --cutoff-mm: evaluate them as they are",
    )
    parser.set_defaults(wrong_usage=parser.error)


def run_measure(arguments: argparse.Namespace) -> int:
    """Compute roughness parameters from the files of a stylus, interferometer or microscope."""
    if arguments.prefiltered and not arguments.cutoff_mm:
        arguments.wrong_usage("--prefiltered needs the instrument's --cutoff-mm")
    check_outputs([arguments.plot], arguments.files)
    plotted_files: list[str] = []
    if arguments.plot:
        from burnish.topography.plots import MAX_PLOT_COUNT

        plotted_files = arguments.files[:MAX_PLOT_COUNT]
        if len(arguments.files) > MAX_PLOT_COUNT:
            warn(f"Only the first {MAX_PLOT_COUNT} files are plotted.")

    def measure_file(file: str) -> TopographyResult:
        result = _measure_file(file, arguments)
        return result if file in plotted_files else replace(result, stages=None)

    results: dict[str, TopographyResult] = {}
    status = process_files(
        arguments.files,
        measure_file,
        lambda result: [result.to_dict()],
        arguments.json,
        _COLUMNS,
        results,
    )
    if not arguments.json:
        for file, result in results.items():
            print(f"\n{file}: {_describe_grid(result)}")
            for line in () if result.refused else (result.format_conditions(), *result.warnings):
                print(f"  {line}")
    if plotted := [(file, results[file]) for file in plotted_files if file in results]:
        from burnish.topography.plots import plot_topographies

        plot_topographies(arguments.plot, plotted)
    return status


def _measure_file(file: str, arguments: argparse.Namespace) -> TopographyResult:
    topography = read_topography(file, units=arguments.units and tuple(arguments.units))
    if arguments.prefiltered and not topography.settings.is_filtered:
        if topography.heights_um.ndim == 2:
            raise BurnishError(f"{file}: for a filtered map, use --no-filter --form none.")
        cutoffs = arguments.cutoff_mm, arguments.short_cutoff_um
        topography = replace(topography, settings=InstrumentSettings(*cutoffs, is_filtered=True))
    return measure_topography(
        topography,
        cutoff_mm=arguments.cutoff_mm,
        short_cutoff_um=arguments.short_cutoff_um,
        form=arguments.form or "linear",
        standard=arguments.standard,
        direction=arguments.direction,
        range_mm=arguments.range_mm and tuple(arguments.range_mm),
    )


def _describe_grid(result: TopographyResult) -> str:
    counts = " × ".join(str(count) for count in (result.column_count, result.row_count) if count)
    steps = " × ".join(f"{step:.4g}" for step in (result.step_x_um, result.step_y_um) if step)
    return (
        f"{counts} points at {steps} µm, height range {result.height_range_um or 0:.4g} µm"
        + f", {result.missing_percent or 0:.2g}% missing" * bool(result.missing_percent)
    )
