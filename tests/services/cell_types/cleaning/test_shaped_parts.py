"""Parts with holes and keep-out zones, under the scan head and the overview camera."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import shapely
from shapely import affinity

from burnish.cleaning.camera_geometry import store_camera_geometry
from burnish.cleaning.regions import rasterize_geometry
from burnish.cleaning.trials import read_trials
from burnish.errors import BurnishError
from burnish.messages.jobs import JobState
from burnish.records.replay import replay
from burnish.report.part_shape import build_part_shape
from burnish.rust.grades import CLEAN_GRADES
from burnish.sim.plate import Faults
from burnish.sim.station import calibrate_simulated_camera, prepare_simulated_station
from burnish_services.cell_types.cleaning.estimate import estimate_job
from burnish_services.cell_types.cleaning.plan import Plan
from burnish_services.cell_types.cleaning.trial_store import TrialStore, get_trials_path
from burnish_services.cell_types.jobs import JOBS
from burnish_services.cli import main
from burnish_services.in_process import running
from tests.support.cleaning_cell import get_world, run_cleaning_job
from tests.support.shaped_cell import get_keep_out_rust, set_rust
from tools.testbed.cells import read_results
from tools.testbed.ideal_cleaning_cell import IdealCell

WITHOUT_RA = {
    "feature-extractor = 1\nroughness-inference = 1\n": "",
    '[roughness]\nmodel = "roughness.burnish"\n': "",
}


@pytest.mark.integration
def test_job_cleans_shaped_part_and_replays(create_shaped_cell):
    with running(cell := create_shaped_cell(WITHOUT_RA)) as client:
        states = []
        job_result = run_cleaning_job(client, "bracket", states.append)
        world = get_world(client)
    assert job_result.verdict == "pass", job_result.summary
    assert job_result.values["beam_on_s"] == pytest.approx(world.lit_s, rel=0.05)
    assert job_result.values["area_mm2"] == pytest.approx(28 * 20, rel=0.02)
    times_s = [s.remaining_s for s in states if isinstance(s, JobState) and s.remaining_s]
    assert times_s[0] > world.lit_s > times_s[-1]

    tiles = read_results(cell, kind="rust")
    assert sorted(tile.tile for tile in tiles if tile.verdict) == [*range(1, tiles[0].tiles + 1)]
    assert sum(tile.source == "plate" and bool(tile.input_id) for tile in tiles) < tiles[0].tiles
    assert {record.outcome for record in replay(cell, "plate-1")} == {"same"}
    assert read_trials(get_trials_path(cell, "steel", coupon=False))
    shape = build_part_shape([record.model_dump() for record in read_results(cell, kind="region")])
    assert shape.outline.count("M") == 2 and shape.keep_out.count("M") == 1


@pytest.mark.parametrize(
    "orientation", ["", "\nrotation_deg = 90\nmirrored = true"], ids=["square", "turned"]
)
def test_keep_out_zone_gets_no_dose(create_shaped_cell, orientation):
    cell = create_shaped_cell({'scene = "plate"': f'scene = "plate"{orientation}'})
    ideal = IdealCell(cell)
    if orientation:
        with pytest.raises(BurnishError, match="burnish camera calibrate"):
            JOBS.check_recipe(cell, "bracket")
        for name, view in ideal.views.items():
            prepare_simulated_station(cell, name)
            store_camera_geometry(cell.state, name, view.scene.geometry)
    outcome = ideal.run_part("bracket", "A", set_rust(12))
    assert outcome.verdict == "pass", outcome.summary
    assert all(truth.grade in CLEAN_GRADES for truth in ideal.list_true_tiles())
    assert (get_keep_out_rust(ideal.world.plate) == 12).all()


@pytest.mark.parametrize("offset_mm", [(900, 0), (3.5, 0)])
def test_missing_or_misplaced_part_is_refused_before_emission(create_shaped_cell, offset_mm):
    ideal = IdealCell(create_shaped_cell())
    ideal.world.plate.faults = Faults(offset_mm=offset_mm)
    with pytest.raises(BurnishError) as error:
        ideal.run_part("bracket", "A")
    assert error.value.code in ("part_not_found", "part_misplaced") and not ideal.cycle.beam_s


@pytest.mark.parametrize(("depth_um", "verdict"), [(12, "fail"), (0, "pass")])
def test_unreachable_area_is_reported_and_graded(create_shaped_cell, depth_um, verdict):
    ideal = IdealCell(create_shaped_cell({"edge_margin_mm = 2\nover": "edge_margin_mm = 0\nover"}))

    def set_rust_beside_keep_out(plate):
        plate.rust_um[:], plate.rust_um[:, 270:] = 12, depth_um

    outcome = ideal.run_part("bracket", "A", set_rust_beside_keep_out)
    assert outcome.values["unreachable_mm2"] > 20 and "cannot reach" in outcome.summary
    assert outcome.verdict == verdict, outcome.summary


def test_damaged_tile_gets_no_dose_from_neighbouring_swath(create_shaped_cell):
    ideal = IdealCell(create_shaped_cell())

    def add_damage(plate):
        plate.rust_um[:] = 12
        plate.rust_um[90:110, 130:150], plate.damage[90:110, 130:150] = 0, 9

    outcome = ideal.run_part("bracket", "A", add_damage)
    assert outcome.verdict == "fail" and outcome.values["damaged_tiles"] == 1
    assert ideal.cycle.beam_s and (ideal.world.plate.rust_um[80:88, 130:150] == 12).all()


@pytest.mark.parametrize("columns", [np.s_[:], np.s_[110:190]], ids=["all tiles", "some tiles"])
def test_overview_never_passes_unresolved_rust(create_shaped_cell, columns):
    ideal = IdealCell(
        create_shaped_cell({"overspray_mm = 3": 'overspray_mm = 3\nlocate = "fixture"'})
    )
    ideal.views["overview"].disturbance = ideal.views["overview"].disturbance.model_copy(
        update={"blur_px": 4}
    )
    ideal.run_swaths = lambda *_: None  # The rust survives every pass.

    def add_fine_rust(plate):
        plate.rust_um[:] = 0
        plate.rust_um[::25, columns] = plate.rust_um[1::25, columns] = 50

    assert ideal.run_part("bracket", "A", add_fine_rust).verdict != "pass"
    verdicts = [result.verdict for result in ideal.results if result.kind == "rust"]
    pairs = zip(filter(None, verdicts), ideal.list_true_tiles(), strict=True)
    rusty_verdicts = [verdict for verdict, truth in pairs if truth.rust_fraction > 0.06]
    assert rusty_verdicts and "pass" not in rusty_verdicts


def move_plate_before(ideal, method_name, shift_mm):
    """Shift the plate once, at the first call of the cell's method `method_name`."""
    method = getattr(ideal, method_name)

    def move_and_call(*arguments):
        ideal.world.plate.area = ideal.world.plate.area.shift_by(shift_mm)
        setattr(ideal, method_name, method)
        return method(*arguments)

    setattr(ideal, method_name, move_and_call)


@pytest.mark.parametrize(
    ("method_name", "has_fired"), [("wait_until_armed", False), ("run_swaths", True)]
)
def test_part_that_moves_after_locating_is_refused(create_shaped_cell, method_name, has_fired):
    move_plate_before(ideal := IdealCell(create_shaped_cell()), method_name, (0, 0.8))
    with pytest.raises(BurnishError) as error:
        ideal.run_part("bracket", "A", set_rust(12))
    assert error.value.code == "part_misplaced" and bool(ideal.cycle.beam_s) == has_fired
    assert JOBS.check_recipe(ideal.cell, "bracket"), "a camera mismatch was latched"
    assert not get_trials_path(ideal.cell, "steel", coupon=False).exists()


@pytest.mark.parametrize("shift_mm", [(900, 0), (10, 0)], ids=["removed", "shifted"])
def test_rectangle_that_moves_after_scan_does_not_pass(create_shaped_cell, shift_mm):
    ideal = IdealCell(
        create_shaped_cell(WITHOUT_RA | {"passes = 3\nmax_ra_um = 3.2": "passes = 3"})
    )
    move_plate_before(ideal, "run_swaths", shift_mm)
    outcome = ideal.run_part("rusty-plate", "A", set_rust(12))
    assert outcome.verdict == "measure" and "look like the empty table" in outcome.summary
    assert not get_trials_path(ideal.cell, "steel", coupon=False).exists()


def test_area_too_narrow_to_grade_does_not_pass(create_shaped_cell):
    fin = "[40, 20] }, { corner_mm = [5, 19], size_mm = [0.6, 12] }]"
    ideal = IdealCell(create_shaped_cell({"[40, 20] }]": fin}))
    assert "too narrow" in JOBS.check_recipe(ideal.cell, "bracket")
    outcome = ideal.run_part("bracket", "A", set_rust(12))
    assert outcome.verdict == "measure" and "too narrow" in outcome.summary
    assert outcome.values["ungraded_mm2"] > 0.6 * 11 and "not graded" in outcome.summary


def test_overview_never_passes_fine_heat_tint(create_shaped_cell):
    ideal = IdealCell(cell := create_shaped_cell({"size_px = [160, 120]": "size_px = [320, 240]"}))
    calibrate_simulated_camera(cell, "plate")

    def add_tinted_line(plate):
        plate.rust_um[:], plate.straw_tint[100:102, 100:200] = 0, 1

    outcome = ideal.run_part("rusty-plate", "A", add_tinted_line)
    assert outcome.verdict == "fail" and outcome.values["damaged_tiles"]


def test_trials_with_and_without_scan_head_are_separate(create_shaped_cell):
    cell = create_shaped_cell()
    recipe, point_beam_cell = cell.recipes["coupon"], cell.model_copy(update={"scan_head": None})
    trials, store = TrialStore(cell, recipe).trials, TrialStore(point_beam_cell, recipe)
    assert trials and not store.trials
    store.add_trials(trials)
    assert TrialStore(cell, recipe).trials == trials


def test_estimate_follows_passes_on_earlier_parts(create_shaped_cell):
    cell = create_shaped_cell()
    recipe = cell.recipes["bracket"]
    plan, store = Plan.from_recipe(cell, recipe), TrialStore(cell, recipe)
    predicted = estimate_job(plan, trials := store.trials)
    slow = predicted.settings._replace(spacing_mm=predicted.settings.spacing_mm / 2)
    store.add_trials([replace(trials[0], settings=slow, rust_after=(0, 0), tinted=(0, 0))] * 64)
    corrected = estimate_job(plan, trials, store.passes)
    assert 1.1 < corrected.cycle.beam_s / predicted.cycle.beam_s < 1.3


def test_thinning_keeps_rare_damage(create_shaped_cell):
    cell = create_shaped_cell()
    store = TrialStore(cell, cell.recipes["bracket"])
    trials = [replace(store.trials[0], tinted=(0, 0))] * 300
    trials[1] = trials[2] = replace(trials[0], tinted=(0.1, 0.1))
    store.add_trials(trials)
    stored = read_trials(get_trials_path(cell, "steel", coupon=False))
    assert len(stored) <= 64 and sum(trial.tinted[1] > 0 for trial in stored) == 2


def test_ra_is_measured_at_stated_positions(create_shaped_cell):
    ra_keys = "[recipes.bracket]\nmax_ra_um = 9\nra_positions_mm = [[8, 6], [20, 14]]"
    ideal = IdealCell(create_shaped_cell({"[recipes.bracket]": ra_keys}))
    assert ideal.run_part("bracket", "A", set_rust(8)).verdict == "pass"
    positions_mm = [(r.at_x_mm, r.at_y_mm) for r in ideal.results if r.kind == "roughness"]
    corner_mm = ideal.world.plate.region.area.bounds[:2]
    np.testing.assert_allclose(np.subtract(positions_mm, corner_mm), [(8, 6), (20, 14)], atol=0.3)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"[recipes.bracket]": "[recipes.bracket]\nra_positions_mm = [[28, 10]]"}, "(28, 10)"),
        ({"[recipes.bracket]": "[recipes.bracket]\nspeed_mm_s = [50, 200]"}, "sweep_speed_mm_s"),
        ({"[0.02, 0.12]": "[0.5, 1]"}, "leaves stripes"),
        ({"[0.02, 0.12]": "[0.1, 0.12]\nmax_first_spacing_mm = 0.05"}, "max_first_spacing_mm"),
        ({"spot_mm = 1 ": ""}, "cleaning.spot_mm"),
        ({"[36, 27]": "[4, 3]"}, "larger than cleaning.field_mm"),
        ({'camera = "overview"\nfield': 'camera = "wide"\nfield'}, "cleaning.overview.camera"),
    ],
)
def test_invalid_recipe_error_names_cause(create_shaped_cell, changes, cause):
    with pytest.raises(BurnishError, match=re.escape(cause)):
        JOBS.check_recipe(create_shaped_cell(changes), "bracket")


def test_job_check_prints_time_split(create_shaped_cell, capsys):
    cell = create_shaped_cell(
        {"[36, 27]": "[72, 54]", "\nsize_px = [320, 240]": ""}
    )  # As in the demo.
    main(["job", "check", str(cell.source.path), "large-plate", "--json"])
    row = json.loads(capsys.readouterr().out)
    assert row["area_mm2"] == pytest.approx(200 * 100 - 2 * np.pi * 8**2 - 28 * 16, rel=0.001)
    parts_s = row["beam_on_s"] + row["travel_s"] + row["imaging_s"]
    assert row["cycle_s"] == pytest.approx(parts_s, abs=0.02)
    assert row["heavy_rust_cycle_s"] > row["cycle_s"]
    assert row["cycle_s"] < min(400, 1.5 * row["beam_on_s"])


@pytest.mark.accuracy
def test_rust_that_continues_into_the_ungraded_edge_band_is_counted(create_shaped_cell):
    def add_rust_at_left_edge(plate):
        """This is over 5% of a tile, and the band hides about half of it."""
        plate.rust_um[:] = 0
        left_mm = plate.region.material.bounds[0]
        strip = shapely.box(left_mm - 1, 108, left_mm + 1, 112) & plate.region.material
        plate.rust_um[rasterize_geometry(strip, plate.area, plate.rust_um.shape) > 0] = 30

    cell = IdealCell(create_shaped_cell())
    outcome = cell.run_part("bracket", "P-1", add_rust_at_left_edge)
    first_views = [r for r in cell.results if r.kind == "rust" and r.step == "scan"]
    edge_views = [view for view in first_views if view.fraction > 0.01]
    assert edge_views and all(view.high > 0.05 for view in edge_views)
    assert outcome.verdict != "pass" or all(t.grade in CLEAN_GRADES for t in cell.list_true_tiles())


@pytest.mark.parametrize(
    ("table", "inward_mm"),
    [("dark", (0.8, 0)), ("dark", (1.5, 0)), ("dark", (0, -0.6)), ("bright", (0, 0.4))],
)
def test_rust_strip_along_one_edge_is_not_taken_for_table(create_shaped_cell, table, inward_mm):
    def add_rust_strip(plate):
        strip = plate.region.outline - affinity.translate(plate.region.outline, *inward_mm)
        plate.rust_um[:] = 30 * rasterize_geometry(strip, plate.area, plate.rust_um.shape)

    ideal = IdealCell(create_shaped_cell())
    ideal.world.plate.faults = Faults(table)
    outcome = ideal.run_part("bracket", "A", add_rust_strip)
    (located,) = (result for result in ideal.results if result.kind == "region")
    centre_mm = 120 + located.offset_x_mm, 110 + located.offset_y_mm
    assert centre_mm == pytest.approx(ideal.world.plate.region.bounds.centre_mm, abs=0.2)
    is_clean = all(truth.grade in CLEAN_GRADES for truth in ideal.list_true_tiles())
    assert ideal.cycle.beam_s and (is_clean or outcome.verdict != "pass")
