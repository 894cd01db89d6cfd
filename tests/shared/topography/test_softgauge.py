"""The closed-form cases of softgauge for levelling, filtering and the height parameters."""

import json

import numpy as np
import pytest

from burnish.topography import Topography, apply_gaussian_filter, measure_topography, remove_form

PARAMETERS = {
    **{
        name: f"{name.lower()}_um"
        for name in ("Sa", "Sq", "Sz", "Ra", "Rq", "Rz", "Rp", "Rv", "Rt")
    },
    **{name: name.lower() for name in ("Ssk", "Sku", "Rsk", "Rku")},
}
OPERATIONS = {"level", "detrend", "filter"}


def compute_part(part, x, y):
    def compute_cosine(positions, wavelength, origin):
        return np.cos(2 * np.pi * (positions - part.get(origin, 0)) / part[wavelength])

    def compute_triangle(positions):
        return 4 * np.abs(positions / part["lambda"] % 1 - 0.5) - 1

    fractions = np.linspace(0, 1, x.size).reshape(x.shape)
    match part["type"]:
        case "const":
            return np.full(x.shape, float(part["value"]))
        case "plane":
            return part["a"] * x + part["b"] * y + part["c"]
        case "sine":
            angle = np.radians(part.get("theta", 0))
            distances = x * np.cos(angle) + y * np.sin(angle)
            return part["A"] * np.sin(2 * np.pi * distances / part["lambda"] + part.get("phase", 0))
        case "cos":
            return part["A"] * compute_cosine(x, "lambda", "x0")
        case "eggcrate":
            return (
                part["A"] * compute_cosine(x, "lambdaX", "x0") * compute_cosine(y, "lambdaY", "y0")
            )
        case "triangle":
            return part["A"] * sum(
                compute_triangle({"x": x, "y": y}[axis]) for axis in part.get("axes", "x")
            )
        case "poly":
            return sum(
                c * (x - part["xc"]) ** i * (y - part["yc"]) ** j for i, j, c in part["terms"]
            )
        case "columns":
            return (
                np.where(np.arange(x.shape[1]) < part["split"], part["left"], part["right"]) + 0 * x
            )
        case "bearingCos":
            return part["A"] * np.cos(np.pi * fractions)
        case "bearing":
            return np.interp(100 * fractions, *np.transpose(part["knots"]))
        case "bearingPoly":
            return np.polynomial.polynomial.polyval(fractions, part["coefs"])
    raise NotImplementedError(part["type"])


def create_surface(gauge):
    rows, columns = np.indices((gauge["ny"], gauge["nx"]))
    x, y = columns * gauge["dx"], rows * gauge["dy"]
    heights = sum(compute_part(part, x, y) for part in gauge["parts"]).astype(
        gauge.get("dtype", float)
    )
    for row, column, height in gauge.get("spikes", []):
        heights[row, column] += height
    for top, bottom, left, right in gauge.get("holes", []):
        heights[top : bottom + 1, left : right + 1] = np.nan
    assert np.nanmean(heights.astype(float) ** 2) ** 0.5 == pytest.approx(
        gauge["fingerprint"]["rms"]
    )
    return x, y, heights


def apply_operation(operation, heights, steps_um):
    if operation["op"] != "filter":
        return remove_form(heights, operation.get("degree", 1))
    smoothed = apply_gaussian_filter(heights, steps_um, operation["cutoff"] / 1000)
    if operation["type"] == "bandpass":
        return smoothed - apply_gaussian_filter(smoothed, steps_um, operation["cutoff2"] / 1000)
    return smoothed if operation["type"] == "lowpass" else heights - smoothed


def evaluate_case(case, gauge):
    x, y, heights = create_surface(gauge)
    for operation in case["ops"]:
        heights = apply_operation(operation, heights, (gauge["dy"], gauge["dx"]))
    measure = case["measure"]
    if measure["kind"] == "param":
        topography = Topography(heights, gauge["dx"], gauge["dy"])
        result = measure_topography(topography, cutoff_mm=0, form="none")
        return getattr(result, PARAMETERS[measure["name"]])
    margin = measure["margin"]
    interior = tuple(
        slice(margin, -margin) if size > 2 * margin > 0 else slice(None) for size in x.shape
    )
    if measure["kind"] == "fieldError":
        expected = sum(compute_part(part, x, y) for part in measure["expect"])
        return np.nanmax(np.abs(heights - expected)[interior])
    phases = (
        2 * np.pi * (y if measure.get("axis") == "y" else x)[interior].ravel() / measure["lambda"]
    )
    basis = np.column_stack([np.sin(phases), np.cos(phases), np.ones_like(phases)])
    return np.hypot(*np.linalg.lstsq(basis, heights[interior].ravel())[0][:2])


def is_in_scope(case):
    if case["ops"]:
        return all(op["op"] in OPERATIONS and op.get("mode") != "robust" for op in case["ops"])
    return case["measure"]["kind"] == "param" and case["measure"]["name"] in PARAMETERS


def test_cases_are_within_their_tolerances(data):
    specification = json.loads((data / "topography" / "softgauge-spec.json").read_text())
    cases = list(filter(is_in_scope, specification["cases"]))
    failures = {}
    for case in cases:
        value = evaluate_case(case, specification["gauges"][case["gauge"]])
        expected = case.get("discrete", case["reference"])["value"]
        tolerance = case["tol"].get("abs", 0) + case["tol"].get("rel", 0) * abs(expected)
        if value is None or not abs(value - expected) <= tolerance:
            failures[case["id"]] = value, expected
    assert not failures
    assert len(cases) == 53
