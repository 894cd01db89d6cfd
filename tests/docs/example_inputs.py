"""Writes the simulated files that the manual's commands name."""

from pathlib import Path

import cv2
import numpy as np

from burnish.files.tables import read_table, write_table
from burnish.sim.booth import Booth
from burnish.sim.plate import Plate
from burnish.sim.spots import example
from burnish.sim.stripe import Scanner
from burnish.sim.surface import specimen
from burnish.sim.tube import scan


def save_image(name, image):
    Path(name).parent.mkdir(exist_ok=True)
    assert cv2.imwrite(name, image)


def write_part_images():
    rows = []
    for seed, ra_um in enumerate([*np.linspace(0.8, 1.2, 5), *np.linspace(3, 5, 5)]):
        rows.append((f"gauged/{seed}.png", ra_um, "fine" if ra_um < 2 else "coarse", seed))
        save_image(rows[-1][0], specimen(seed, (120, 160), ra_um=ra_um).image)
    write_table("labels.csv", ["image", "ra_um", "label", "specimen"], rows)
    save_image("new/part 1.jpg", specimen(99, (120, 160), ra_um=1).image)

    for seed in range(3):
        plate = Plate(seed=seed).photograph(centre_mm=(120, 115), field_mm=(40, 30))
        save_image(f"photos/{seed}.jpg", plate)
        save_image(
            f"masks/{seed}.png", 255 * (plate[..., 2] > 1.5 * plate[..., 0]).astype(np.uint8)
        )
    save_image("plate.jpg", plate)


def write_beams_and_scans():
    cut = example("cut", seed=1)
    for name, frame in ("frames/1", cut.frame), ("whole-1", cut.whole()), ("beam", cut.whole()):
        save_image(f"{name}.png", frame)
    for number, view in enumerate(Scanner().render_pin_views(16, seed=0).values()):
        save_image(f"pin-{number}.png", view)
    save_image("tube.png", view)
    tube = scan(seed=1)
    write_table("scan.csv", ["x", "z"], zip(tube.x_mm, tube.z_mm, strict=True))


def add_readings(path, inputs, simulate_readings):
    table = read_table(path)
    settings = {name: table.numbers(name) for name in inputs}
    columns = settings | simulate_readings(settings)
    write_table(path, list(columns), zip(*columns.values(), strict=True))


def add_coupon_readings():
    def simulate_readings(settings):
        energy_mj, frequency_khz, _, speed_mm_s, spacing_mm = settings.values()
        clean = energy_mj * frequency_khz > speed_mm_s * spacing_mm
        return {
            "grade_after": np.where(clean, "A", "C"),
            "damaged": np.where(energy_mj > 9, "yes", "no"),
        }

    inputs = "energy_mj", "frequency_khz", "pulse_ns", "speed_mm_s", "spacing_mm"
    add_readings("coupon.csv", inputs, simulate_readings)


def add_spray_readings():
    inputs = "speed", "height_mm", "fan_mpa", "atomising_mpa", "paint_mpa"
    add_readings("trials.csv", inputs, Booth().simulate_readings)
    write_table("settings.csv", inputs, [(240, 200, 0.13, 0.2, 0.11)])


READING_WRITERS = {"coupon.csv": add_coupon_readings, "trials.csv": add_spray_readings}
