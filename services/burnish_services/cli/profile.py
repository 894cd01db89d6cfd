"""`burnish profile`: clean laser-line profiles, fit tubes, and calibrate a scanner."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

import numpy as np
from pydantic import ValidationError

from burnish.dtypes import Floats
from burnish.errors import BurnishError, format_validation_error, get_reason
from burnish.files.images import Image, read_image
from burnish.files.paths import is_image
from burnish.files.tables import write_table
from burnish.profile.reading import Layout, Profile, read_profiles
from burnish.profile.section import CrossSection
from burnish.profile.settings import Method, Shape, TubeSettings
from burnish.profile.stripe import NO_STRIPE, find_stripe
from burnish.profile.triangulation import Calibration
from burnish.reasons import ReasonCode
from burnish_services.cli.file_arguments import add_files_argument
from burnish_services.cli.output import Row, enable_subcommands, print_rows, process_files, warn
from burnish_services.cli.validation import (
    check_outputs,
    parse_fraction,
    parse_positive,
    require_suffix,
)

CleanedProfile = tuple[Profile, CrossSection]

_COLUMNS = {
    "ellipse": ["major_mm", "minor_mm", "ellipticity", "ellipticity_low", "ellipticity_high"],
    "circle": ["major_mm", "major_low_mm", "major_high_mm"],
    "none": [],
}


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommand = enable_subcommands(parser)
    _add_clean_arguments(
        add_subcommand("clean", run_clean, plot="the worst profile, and a chart of all profiles")
    )
    command = add_subcommand("calibrate", run_calibrate)
    add_files_argument(command, "images", "stripe images of the pin at six or more positions")
    add_option = command.add_argument
    add_option(
        "--diameter-mm", type=parse_positive, required=True, metavar="D", help="the pin's diameter"
    )
    add_option("--out", type=Path, required=True, metavar="FILE.json", help="the output file")


def _add_clean_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(report_usage_error=parser.error)
    add_files_argument(
        parser, "files", "point tables, .npy arrays or stripe images", name_filter=bool
    )
    add_option = parser.add_argument
    add_option(
        "--shape",
        choices=get_args(Shape),
        default="ellipse",
        help="the model to fit; none only removes outliers",
    )
    add_option(
        "--method",
        choices=get_args(Method),
        default="auto",
        help="outlier removal: auto (RANSAC), or one of the paper's identifiers",
    )
    add_option("--out", type=Path, metavar="FILE.csv", help="write the surface points")
    add_option(
        "--nominal-mm",
        type=parse_positive,
        metavar="D",
        help="the nominal diameter; only a tube within 30%% of it is accepted",
    )
    add_option(
        "--max-ovality",
        type=parse_fraction,
        metavar="8%",
        help="limit on (largest - smallest diameter) / nominal",
    )
    add_option(
        "--max-ellipticity", type=parse_fraction, metavar="8%", help="limit on 1 - minor / major"
    )
    add_option(
        "--tolerance-mm",
        type=parse_positive,
        metavar="T",
        help="limit on each diameter's deviation from --nominal-mm",
    )
    add_option("--window", type=int, metavar="N", help="the window of a paper's method, in points")
    add_option(
        "--longest-run",
        type=int,
        metavar="N",
        help="for --shape none: the maximum outlier run, in points (default 30)",
    )
    add_option("--calibration", metavar="FILE.json", help="the scanner calibration, for images")
    add_option(
        "--columns",
        type=_parse_roles,
        default=(),
        metavar="x,y,z",
        help="each column's role (x, y, z, profile or -), for a file without a header",
    )
    add_option(
        "--pitch-mm",
        type=parse_positive,
        metavar="P",
        help="the sampling interval in x, for a file that has only heights",
    )
    add_option(
        "--missing",
        type=float,
        action="append",
        default=[],
        metavar="Z",
        help="an additional value that marks a missing point; repeatable",
    )


def run_clean(arguments: argparse.Namespace) -> int:
    """Remove outliers and background from profiles, and measure each tube's section."""
    options = {key: getattr(arguments, key) for key in TubeSettings.model_fields}
    try:
        settings = TubeSettings(
            **{key: value for key, value in options.items() if value is not None}
        )
    except ValidationError as error:
        arguments.report_usage_error(format_validation_error(error))
    check_outputs([arguments.out, arguments.plot], arguments.files)
    calibration = Calibration.read(arguments.calibration) if arguments.calibration else None
    layout = Layout(arguments.columns, arguments.pitch_mm, arguments.missing)
    results_by_file: dict[str, list[CleanedProfile]] = {}

    def iter_rows(cleaned: list[CleanedProfile]) -> Iterator[Row]:
        for index, (profile, section) in enumerate(cleaned):
            yield {"profile": index, **_build_row(profile, section, settings.shape)}

    columns = ["file", "profile", "y_mm", "points", "removed", *_COLUMNS[settings.shape]]
    if settings.shape == "ellipse" and (settings.nominal_mm or settings.max_ovality):
        columns += ["ovality", "ovality_low", "ovality_high"]
    columns += ["arc_deg", "dent_mm", "bulge_mm", "verdict", "refused", "pass_blocked"]
    limits = [settings.max_ovality, settings.max_ellipticity]
    if settings.nominal_mm and settings.tolerance_mm:
        limits += [settings.nominal_mm + sign * settings.tolerance_mm for sign in (-1, 1)]
    status = process_files(
        arguments.files,
        lambda file: _clean_file(file, settings, layout, calibration),
        iter_rows,
        arguments.json,
        columns,
        results_by_file if arguments.out or arguments.plot else None,
        limits,
    )
    labelled_profiles = [
        (f"{file}, profile {index}" if len(results_by_file[file]) > 1 else file, *cleaned)
        for file in arguments.files
        for index, cleaned in enumerate(results_by_file.get(file, ()))
    ]
    if arguments.out and labelled_profiles:
        in_pixels = not calibration and any(map(is_image, results_by_file))
        _write_points(
            arguments.out, [entry[1:] for entry in labelled_profiles], "px" if in_pixels else "mm"
        )
    if arguments.plot and labelled_profiles:
        from burnish.profile.plot import plot_profiles

        plot_profiles(arguments.plot, labelled_profiles, settings)
    return status


def run_calibrate(arguments: argparse.Namespace) -> None:
    """Calibrate a scanner from stripe images of a gauge pin."""
    from burnish.profile.calibration import calibrate_scanner

    check_outputs([require_suffix(arguments.out, ".json")], arguments.images)
    images = {file: read_image(file) for file in arguments.images}
    calibration, diameters = calibrate_scanner(images, arguments.diameter_mm)
    calibration.write(arguments.out)
    rows = [
        {"file": file, "diameter_mm": diameter, "error_mm": diameter - arguments.diameter_mm}
        for file, diameter in zip(images, diameters, strict=True)
    ]
    print_rows(rows, arguments.json)
    warn(
        f"Wrote {arguments.out}. The 90% bound on its scale error is {calibration.scale_error:.3%}."
    )


def _clean_file(
    file: str, settings: TubeSettings, layout: Layout, calibration: Calibration | None
) -> list[CleanedProfile]:
    from burnish.profile.cleaning import clean_profile

    if not is_image(file):
        return [(p, clean_profile(p.x_mm, p.z_mm, settings)) for p in read_profiles(file, layout)]
    image = read_image(file)
    try:
        points = calibration.points(image) if calibration else _find_pixel_points(image, settings)
    except BurnishError as error:
        return [(Profile(np.empty(0), np.empty(0)), CrossSection.from_refusal(get_reason(error)))]
    scale_error = calibration.scale_error if calibration else 0
    return [(Profile(*points), clean_profile(*points, settings, scale_error))]


def _find_pixel_points(image: Image, settings: TubeSettings) -> tuple[Floats, Floats]:
    """Return the stripe's centre line in pixels, which only the shape none can use."""
    stripe = find_stripe(image)
    if not stripe.is_detected:
        raise BurnishError(NO_STRIPE.message, NO_STRIPE.code)
    if settings.shape != "none":
        raise BurnishError(
            "A stripe image requires --calibration, from `burnish profile calibrate`.",
            ReasonCode.NOT_CALIBRATED,
        )
    return stripe.along_px, stripe.across_px


def _build_row(profile: Profile, section: CrossSection, shape: Shape) -> Row:
    from burnish.profile.cleaning import fit_algebraic_ellipse

    x, z, surface_mask = profile.x_mm, profile.z_mm, section.surface_mask
    outliers = None if section.refused else section.outliers
    fits = (
        (
            fit_algebraic_ellipse(x, z, shape),
            fit_algebraic_ellipse(x[surface_mask], z[surface_mask], shape),
        )
        if section.measurement
        else (None, None)
    )
    before, after = (fit.to_fields() if fit else None for fit in fits)
    return {
        "y_mm": profile.y_mm,
        "points": len(x),
        "removed": None if outliers is None else len(outliers),
        **section.to_fields(),
        "before": before,
        "after": after,
        "outliers": outliers,
    }


def _write_points(path: Path, cleaned: Sequence[CleanedProfile], unit: str) -> None:
    """Write the surface points in input order. `profile` is the zero-based output row."""
    names = [f"x_{unit}", f"z_{unit}"]
    names += ["profile"] * (len(cleaned) > 1)
    names += ["y_mm"] * any(profile.y_mm is not None for profile, _ in cleaned)
    rows = (
        (x, z, *(index,) * (len(cleaned) > 1), profile.y_mm)[: len(names)]
        for index, (profile, section) in enumerate(cleaned)
        for x, z in np.c_[profile.x_mm, profile.z_mm][section.surface_mask].tolist()
    )
    write_table(path, names, rows)


def _parse_roles(text: str) -> list[str]:
    roles = [role.strip() for role in text.lower().split(",")]
    if roles.count("x") != 1 or roles.count("z") != 1 or {*roles} - {"x", "y", "z", "profile", "-"}:
        raise argparse.ArgumentTypeError(
            "expected x and z once each, and otherwise y, profile or -"
        )
    return roles
