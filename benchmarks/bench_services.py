"""Each feature through MQTT and the console, at input sizes that were not used for tuning.

One cell runs as processes on Mosquitto, with default settings. A time is the wall-clock time from
sending until the recorder's receipt, including the commit and storing the image; it is the minimum
of three runs after a warm-up. "Directly" is the same computation in one warm process, and its Ra,
centre or diameter must equal the recorded one. Inputs are simulated; images are uncompressed TIFF.
Each size has a roughness model trained on five images, one of which is timed, and no finish model.
Memory is each process's cumulative peak; the sizes run in ascending order.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np

from burnish.files.images import read_image
from burnish.messages import spray
from burnish.messages.base import generate_id
from burnish.messages.frames import Capture, Captured
from burnish.messages.records import Recorded
from burnish.profile.cleaning import clean_profile
from burnish.profile.scanning import build_record_fields
from burnish.profile.settings import TubeRecipe
from burnish.report.images import encode_jpeg
from burnish.report.page import render_report
from burnish.roughness.examples import Sources, measure
from burnish.roughness.methods import FAST_FEATURES, Method
from burnish.roughness.reader import RoughnessReader
from burnish.roughness.training import train
from burnish.runtime.profiles import sending_profiles
from burnish.sim.booth import Booth
from burnish.sim.spots import example
from burnish.sim.surface import specimen
from burnish.sim.tube import scan
from burnish.spot.locating import locate
from burnish.spray.model import SprayModel
from burnish.spray.process_window import compute_process_window
from burnish.spray.recommend import recommend
from burnish.spray.specification import assess_settings, validate_limits
from burnish.spray.training import train as train_spray
from burnish_services.clients.spray import announce_run
from burnish_services.console.previews import MAX_SIDE_PX
from tools.testbed.cells import (
    CellProcesses,
    format_directory_cell,
    read_results,
    wait_until,
    write_cell,
)
from tools.testbed.console import ConsoleClient, set_password
from tools.testbed.metrics import Metric, measure_min_times
from tools.testbed.servers import Mosquitto, find_free_port

# By image shape: (bit depth, channel count) pairs.
IMAGE_FORMATS = {
    (201, 203): [(8, 1)],
    (1223, 1637): [(16, 1), (8, 3)],
    (3867, 5171): [(8, 1), (16, 3)],
}
PROFILES = (1, 50), (1, 3200), (1, 32_000), (500, 50), (500, 3200), (500, 32_000)
WORKERS = "feature-extractor roughness-inference spot-aligner profile-cleaner spray-predictor"
SECTIONS = """
[roughness]
model = "ra.burnish"
[spray]
model = "spray.burnish"
[recipes.coat]
kind = "spray"
limits = { thickness = { min = 55, max = 65 }, ra = { max = 0.9 } }
[console]
"""


def run() -> Iterator[Metric]:
    with tempfile.TemporaryDirectory() as name, Mosquitto(directory := Path(name)) as broker:
        (directory / "frames").mkdir()
        _write_camera_image(directory, np.zeros((8, 8), np.uint8), 8, 1)
        set_password(directory)
        train_spray(Booth().trials(72), simulated=False).save(directory / "spray.burnish")
        text = format_directory_cell(dict.fromkeys([*WORKERS.split(), "console"], 1), play="loop")
        with CellProcesses(
            write_cell(directory, f"{text}{SECTIONS}port = {find_free_port()}", broker)
        ) as cell:
            http_client = ConsoleClient(
                f"http://127.0.0.1:{cell.cell.console.port}", cell.cell.name
            )
            http_client.log_in()
            yield from _measure_spray(cell, http_client, SprayModel(directory / "spray.burnish"))
            yield from _measure_profiles(cell)
            for shape in IMAGE_FORMATS:
                yield from _measure_images(cell, directory, shape)
            yield from _measure_largest_preview(cell, directory, http_client)


def _compare_with_direct(name: str, through_services: Callable, directly: Callable) -> Metric:
    services_s, direct_s = measure_min_times(
        through_services, directly, runs=3, clock=time.perf_counter
    )
    return Metric(name, f"{services_s * 1e3:,.1f} ms (directly {direct_s * 1e3:,.1f} ms)")


def _append_memory(metric: Metric, cell: CellProcesses, *names: str) -> Metric:
    peaks = ", ".join(f"{name} {cell.get_peak_memory_mb(name):.0f}" for name in names)
    return Metric(metric.name, f"{metric.measured}; MB: {peaks}")


def _write_camera_image(directory: Path, grey: np.ndarray, bits: int, channels: int) -> Path:
    """Replace the image that the directory camera reads."""
    pixels = grey.astype(np.uint16) * 257 if bits == 16 else grey
    path = directory / "frames" / "image.tif"
    cv2.imwrite(path, cv2.merge([pixels] * channels), [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    return path


def _capture_until_recorded(cell: CellProcesses, **fields: str) -> str:
    with cell.client.subscribe_to(Recorded) as receipts:
        id = cell.client.send_command(
            Capture(camera="top", **fields), Captured, timeout_s=60
        ).input_id
        receipts.get(120, lambda receipt: id in receipt.ids)
    return id


def _measure_images(
    cell: CellProcesses, directory: Path, shape: tuple[int, int]
) -> Iterator[Metric]:
    ra_um, names, method = np.geomspace(1, 4, 5), list("abcde"), Method(features=FAST_FEATURES)
    tiles = [specimen(seed, (600, 800), ra).image for seed, ra in enumerate(ra_um)]
    surfaces = [np.tile(tile, (7, 7))[: shape[0], : shape[1]].copy() for tile in tiles]
    sources = Sources([surface.copy for surface in surfaces], ra_um, names, names)
    train(measure(sources, [method]), directory / "ra.burnish", method)
    beam = example("whole", 7, shape, (shape[0] / 40, shape[0] / 12)).frame
    beam = cv2.normalize(beam, None, 0, 220, cv2.NORM_MINMAX, cv2.CV_8U)
    reader = RoughnessReader(directory / "ra.burnish")
    features = {
        "Spot": (beam, locate, "x_px", "spot-aligner", {"task": "spot", "job": "keeps-images"}),
        "Roughness": (surfaces[2], reader.read, "ra_um", "feature-extractor", {}),
    }
    for bits, channels in IMAGE_FORMATS[shape]:
        size = f"{shape[1]}x{shape[0]}, {bits}-bit {'grey' if channels == 1 else 'colour'}"
        for name, (image, process_image, field_name, worker, fields) in features.items():
            path, part = _write_camera_image(directory, image, bits, channels), generate_id()
            capture = partial(_capture_until_recorded, cell, part=part, **fields)
            metric = _compare_with_direct(
                f"{name}, {size}", capture, lambda w=process_image, p=path: w(read_image(p))
            )
            yield _append_memory(metric, cell, "camera-capture", worker, "recorder")
            result, expected = (
                read_results(cell.cell, part=part)[-1],
                process_image(read_image(path)),
            )
            assert not result.refused, result.refused
            assert np.isclose(getattr(result, field_name), getattr(expected, field_name), rtol=1e-6)


def _measure_profiles(cell: CellProcesses) -> Iterator[Metric]:
    with sending_profiles(cell.client) as sender:
        for count, points in sorted(PROFILES, key=np.prod):
            tube, part = scan(7, points=points, max_run_length=min(30, points // 25)), generate_id()

            def send_profiles(tube=tube, count=count, part=part) -> None:
                sender.send(tube.x_mm, np.tile(tube.z_mm, (count, 1)), part=part)
                sender.flush()

            def clean_directly(tube=tube, count=count) -> list:
                return [clean_profile(tube.x_mm, tube.z_mm) for _ in range(count)]

            metric = _compare_with_direct(
                f"Profiles, {count} of {points:,} points", send_profiles, clean_directly
            )
            yield _append_memory(metric, cell, "profile-cleaner", "recorder")
            expected = build_record_fields(
                clean_profile(tube.x_mm, tube.z_mm), TubeRecipe(kind="tube")
            )
            diameters_mm = [result.major_mm for result in read_results(cell.cell, part=part)]
            assert np.allclose(diameters_mm, [expected["major_mm"]] * 4 * count)


def _measure_spray(
    cell: CellProcesses, http_client: ConsoleClient, model: SprayModel
) -> Iterator[Metric]:
    limits = validate_limits(model, cell.cell.recipes["coat"].get_bounds())
    send_command, settings = cell.client.send_command, recommend(model, limits).choice.settings
    request_fields = {"recipe": "coat", "settings": settings}
    predict = partial(assess_settings, model, settings, limits)
    window, search = (
        partial(compute_process_window, model, limits, settings),
        partial(recommend, model, limits),
    )

    def post_form(action: str) -> None:
        texts = {name: str(value) for name, value in settings.items()}
        assert http_client.post("spray", action=action, recipe="coat", settings=texts).status == 200

    def send_run() -> None:
        announce_run(
            cell.client, spray.SprayRun(input_id=generate_id(), part="door", **request_fields)
        )

    yield _compare_with_direct(
        "Spray prediction", lambda: send_command(spray.PredictSpray(**request_fields)), predict
    )
    yield _compare_with_direct("Spray run, recorded", send_run, predict)
    yield _compare_with_direct(
        "Spray recommendation", lambda: send_command(spray.RecommendSpray(recipe="coat")), search
    )
    yield _compare_with_direct("Console: spray prediction", partial(post_form, "predict"), window)
    yield _compare_with_direct(
        "Console: spray recommendation",
        partial(post_form, "recommend"),
        lambda: (search(), window()),
    )


def _measure_largest_preview(
    cell: CellProcesses, directory: Path, http_client: ConsoleClient
) -> Iterator[Metric]:
    def fetch_preview() -> None:
        id = cell.client.send_command(Capture(camera="top"), Captured, timeout_s=60).input_id
        wait_until(lambda: quote(id) in http_client.fetch_panel("cameras"))
        assert http_client.get("preview", id=id).status == 200

    def open_report() -> None:
        assert http_client.get("part", id="large").status == 200
        assert "data:image/jpeg" in http_client.get("report", id="large").text

    _capture_until_recorded(cell, part="large")
    report = partial(render_report, cell.cell, "large")
    metric = _compare_with_direct(
        "Console: the largest image's part page and report", open_report, report
    )
    yield _append_memory(metric, cell, "console")
    shrink = lambda: encode_jpeg(read_image(directory / "frames" / "image.tif"), MAX_SIDE_PX)  # noqa: E731
    metric = _compare_with_direct(
        "Console: the largest image, from its trigger", fetch_preview, shrink
    )
    yield _append_memory(metric, cell, "console")
