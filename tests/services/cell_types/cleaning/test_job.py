"""The whole cell in one process, with the real drivers on the simulated machine's ports."""

import numpy as np
import pytest

from burnish.cleaning.tiles import Rectangle
from burnish.cleaning.trials import read_trials
from burnish.devices.laser import Beam
from burnish.errors import BurnishError
from burnish.files.images import read_image
from burnish.messages.base import compute_deadline
from burnish.messages.jobs import ControlJob, JobState, StartJob
from burnish.messages.machine import Arm, Fire, Guide, LaserState, MoveTo
from burnish.records.replay import replay
from burnish.sim.plate import Faults
from burnish_services.cell_types.cleaning.demo import (
    handle_operator_prompt,
    prepare_files,
    run_parts,
)
from burnish_services.cell_types.cleaning.trial_store import get_trials_path
from burnish_services.cell_types.jobs import JOBS
from burnish_services.clients.machine import move_gantry, query_state
from burnish_services.in_process import running
from burnish_services.job_runner.job import Job
from tests.support.cleaning_cell import AREA, build_cell_text, get_world, run_cleaning_job
from tools.testbed.cells import CellProcesses, read_results, wait_until, write_cell

pytestmark = pytest.mark.integration


def on_first_arming(client, change):
    """Return a state callback that applies `change` to the plate after the first scan."""
    return lambda state: state.stage == "waiting" and change(get_world(client).plate)


def test_job_cleans_area_and_stores_trials(create_cleaning_cell):
    cell = create_cleaning_cell()
    with running(cell) as client:
        job_result, world = run_cleaning_job(client), get_world(client)
        assert query_state(client, LaserState).state == "disarmed"
    assert job_result.verdict == "pass", job_result.summary
    truth = world.plate.compute_truth(AREA)
    assert truth.grade in "AB" and not truth.damaged
    assert job_result.values["beam_on_s"] == pytest.approx(world.lit_s, rel=0.05)

    untouched = type(world.plate)(world.plate.seed, world.plate.area[:2], world.plate.area[2:])
    beside = Rectangle(119, 95, 60, 70)
    assert world.plate.compute_truth(beside) == untouched.compute_truth(beside)

    views, passes = read_results(cell, kind="rust"), read_results(cell, kind="laser_pass")
    judged = sorted((view.at_x_mm, view.at_y_mm) for view in views if view.verdict)
    assert judged == [(104.5, 103.5), (104.5, 110.5), (113.5, 103.5), (113.5, 110.5)]
    assert len(views) == 4 + len(passes) > 4
    assert len(read_trials(get_trials_path(cell, "steel", coupon=False))) == len(passes)


def test_only_failing_tile_is_repeated_up_to_max_passes(create_cleaning_cell):
    cell = create_cleaning_cell({"most_passes = 3": "most_passes = 2"})

    def add_thick_rust(plate):
        plate.rust_um[:] = 2
        plate.rust_um[70:100, 70:110] = 5000

    with running(cell) as client:
        job_result = run_cleaning_job(client, watch=on_first_arming(client, add_thick_rust))
    assert job_result.verdict == "fail" and job_result.values["clean_tiles"] == 3
    assert [
        record.tile for record in read_results(cell, kind="laser_pass") if record.passes > 1
    ] == [1]


def test_damaged_tile_fails_without_further_passes(create_cleaning_cell):
    cell = create_cleaning_cell()

    def add_damage_and_rust(plate):
        plate.damage[60:75, 60:130] = 9
        plate.rust_um[85:105, 70:110] = 5000

    with running(cell) as client:
        job_result = run_cleaning_job(client, watch=on_first_arming(client, add_damage_and_rust))
    assert job_result.verdict == "fail" and job_result.values["damaged_tiles"] == 1
    assert [
        record.passes for record in read_results(cell, kind="laser_pass") if record.tile == 1
    ] == [1]


def test_underexposed_image_refuses_without_emission(create_cleaning_cell, monkeypatch):
    dark = np.zeros((120, 160, 3), np.uint8)
    monkeypatch.setattr("burnish.sim.plate.Plate.photograph", lambda *_: dark)
    with running(create_cleaning_cell()) as client:
        job_result = run_cleaning_job(client)
        assert get_world(client).lit_s == 0
    assert job_result.verdict == "refused" and "dark" in job_result.summary


def test_uncalibrated_camera_refuses_before_motion(create_cleaning_cell):
    with running(create_cleaning_cell(is_calibrated=False)) as client:
        world = get_world(client)
        start_mm, job_result = world.position_mm, run_cleaning_job(client)
        assert world.position_mm == start_mm and not world.emitting.intervals
    assert (job_result.verdict, job_result.reason_code) == ("refused", "not_calibrated")
    assert "burnish station calibrate" in job_result.summary


def test_failed_station_check_prevents_emission(create_cleaning_cell):
    station = (cell := create_cleaning_cell()).open_station("plate")

    def fail_station_check(_):
        station.save_check(station.get_calibration().id, "test", "The lamp changed.")

    with running(cell) as client:
        job_result = run_cleaning_job(client, watch=on_first_arming(client, fail_station_check))
        assert not get_world(client).emitting.intervals
    assert (job_result.verdict, job_result.reason_code) == ("refused", "station_check_failed")


def test_empty_table_and_straw_tint_do_not_pass(create_cleaning_cell):
    with running(cell := create_cleaning_cell()) as client:
        world = get_world(client)
        for table in "bright", "steel":
            world.plate.faults = Faults(table, offset_mm=(900, 0))
            job_result = run_cleaning_job(client, part=table)
            assert (job_result.verdict, job_result.reason_code) == ("refused", "part_not_found")
        assert not world.emitting.intervals
        assert {tile.verdict for tile in read_results(cell, kind="rust")} == {"measure"}
        world.plate.faults = Faults(straw_tint=0.6)
        job_result = run_cleaning_job(client)
    assert job_result.verdict == "fail" and job_result.values["damaged_tiles"] == 4
    for part in "steel", "plate-1":
        assert {record.outcome for record in replay(cell, part)} == {"same"}


def test_swapped_mount_disarms_at_tool_change(create_cleaning_cell):
    cell = create_cleaning_cell(
        {'mount = "side-by-side"': 'mount = "swapped"', "[45, 0]": "[0, 0]"}
    )
    prompts = []
    with running(cell) as client:

        def on_state(state):
            if state.stage == "waiting":
                prompts.append((state.step, query_state(client, LaserState).state))
                assert not get_world(client).guide_on
            if state.stage == "waiting" and "Mount the laser" in state.step:
                with pytest.raises(BurnishError, match="in progress"):
                    client.send_command(Arm(by="too early"))

        query_state(client, LaserState, lambda laser: laser.state == "disarmed", 30)
        client.send_command(Guide(on=True))
        assert run_cleaning_job(client, watch=on_state).verdict == "pass"
    camera, laser = (f"Mount the {tool}, then confirm." for tool in ("camera", "laser"))
    assert prompts[:4] == [(step, "disarmed") for step in (camera, laser, "Arm the laser.", camera)]


def test_dry_run_moves_without_trials_or_emission(create_cleaning_cell, tmp_path):
    cell = create_cleaning_cell(trials=None)
    assert "4 tiles" in JOBS.check_recipe(cell, "rusty-plate", tmp_path / "plan.png")
    assert read_image(tmp_path / "plan.png").size
    with running(cell) as client:
        world = get_world(client)
        start_mm = world.position_mm
        refused = run_cleaning_job(client)
        assert "Run a coupon first" in refused.summary and world.position_mm == start_mm
        job_result = run_cleaning_job(client, dry_run=True)
    assert (job_result.ending, job_result.verdict) == ("dry run", None)
    assert world.position_mm[1] > 110 and not world.emitting.intervals


def test_new_cell_cleans_after_coupon(create_cleaning_cell):
    changes = {"size_mm = [80, 60]": "size_mm = [60, 30]", "rate = 30": "rate = 100"}
    cell = create_cleaning_cell(changes, trials=None)
    with running(cell) as client:
        scrap = run_cleaning_job(client, "coupon", part="scrap")
        assert scrap.verdict == "measure" and scrap.values["damaged_patches"] > 0
        assert len(read_trials(get_trials_path(cell, "steel", coupon=True))) == 24
        assert run_cleaning_job(client).verdict == "pass"
        assert not get_world(client).plate.compute_truth(AREA).damaged


@pytest.mark.parametrize("mount", ["side-by-side", "swapped"])
def test_alignment_corrects_beam_offset_after_mounting(create_cleaning_cell, mount):
    extra_text = """alignment = "align"
    [cameras.spot]
    kind = "simulated"
    scene = "spot"
    [recipes.align]
    kind = "alignment"
    start_mm = [50, 50]
    search = { camera = "spot", step_mm = 1, tolerance_px = 3 }"""
    changes = {"job-runner = 1": "job-runner = 1\nspot-aligner = 1", "side-by-side": mount}
    cell, steps = create_cleaning_cell(changes, extra_text), []
    with running(cell) as client:
        job_result = run_cleaning_job(
            client, watch=lambda state: steps.append((state.step or "")[:11])
        )
        plate = get_world(client).plate
    since_mounting = "".join(steps).split("Mount the l")[-1]
    assert "aligning" in since_mounting.partition("Arm the las")[0]
    assert job_result.verdict == "pass", job_result.summary
    assert np.abs(plate.beam_error_mm).max() > 0.4
    untouched = type(plate)(plate.seed, plate.area[:2], plate.area[2:])
    rows, columns = np.nonzero(plate.ra_um + plate.rust_um != untouched.ra_um + untouched.rust_um)
    middle_mm = [95 + (cells.min() + cells.max() + 1) / 20 for cells in (columns, rows)]
    assert middle_mm == pytest.approx(AREA.centre_mm, abs=0.15)


def test_pause_stops_emission_and_abort_refuses(create_cleaning_cell):
    with (
        running(create_cleaning_cell({"rate = 30": "rate = 5"})) as client,
        client.subscribe_to(JobState) as job_states,
    ):
        world = get_world(client)
        client.send_command(StartJob(recipe="rusty-plate", part="plate-1"))
        handle_operator_prompt(client, job_states.get(60, lambda state: state.stage == "waiting"))
        for action in ("resume", "abort"):
            lit_s = world.lit_s
            wait_until(lambda lit_s=lit_s: world.lit_s > lit_s)
            client.send_command(ControlJob(action="pause"))
            job_states.get(60, lambda state: state.stage == "paused")
            assert world.emission is None
            client.send_command(ControlJob(action=action))
            job_states.get(60, lambda state: state.stage != "paused")
        (job_result,) = wait_until(lambda: read_results(client.cell, kind="part"))
    assert (job_result.ending, job_result.verdict) == ("aborted", "refused")


def test_head_returns_after_jog_during_pause(create_cleaning_cell, monkeypatch):
    with running(create_cleaning_cell()) as client:
        gantry, pending = client.services["gantry-motion"], [ControlJob(action="pause")]
        move_to = gantry._move_to

        def pause_on_the_way(*target):
            move_to(*target)
            while pending:
                client.send_command(pending.pop())

        def jog_and_resume(state):
            if state.stage == "paused":
                move_gantry(client, MoveTo(x_mm=300, y_mm=300))
                client.send_command(ControlJob(action="resume"))

        monkeypatch.setattr(gantry, "_move_to", pause_on_the_way)
        job_result, plate = run_cleaning_job(client, watch=jog_and_resume), get_world(client).plate
    assert all(view.truth for view in read_results(client.cell, kind="rust")), (
        "an image shows the table"
    )
    assert job_result.verdict == "pass" and plate.compute_truth(AREA).grade in "AB"


def test_latched_fault_refuses_before_motion(create_cleaning_cell):
    with running(create_cleaning_cell()) as client:
        client.send(Fire(token="t", path="p", beam=Beam(5, 20, 100), deadline=compute_deadline(-1)))
        query_state(client, LaserState, lambda laser: laser.state == "fault", 30)
        start_mm = get_world(client).position_mm
        assert "burnish machine reset" in run_cleaning_job(client).summary
        assert get_world(client).position_mm == start_mm


def test_motion_during_capture_refuses_part(create_cleaning_cell, monkeypatch):
    with running(create_cleaning_cell()) as client:
        photograph = Job.capture_image

        def move_and_capture(job, *arguments, **where):
            move_gantry(client, MoveTo(x_mm=300, y_mm=300, job=job.id))
            return photograph(job, *arguments, **where)

        monkeypatch.setattr(Job, "capture_image", move_and_capture)
        job_result = run_cleaning_job(client)
    assert job_result.verdict == "refused" and "moved during a capture" in job_result.summary


def test_demo_cell_measures_ra_over_mqtt(tmp_path, broker, create_cleaning_cell, copy_demo_models):
    demo_directory = copy_demo_models("cleaning", tmp_path / "demo")
    (demo_directory / "roughness.burnish").move_into(tmp_path)
    create_cleaning_cell(is_calibrated=False)  # With stored trials, the demo skips its coupon.
    path = write_cell(
        tmp_path, build_cell_text({"size_mm = [40, 30]": "size_mm = [18, 14]"}), broker
    )
    prepare_files(tmp_path)
    with CellProcesses(path) as cell:
        (row,) = run_parts(cell.client, ["plate-1"])
    assert row["clean_tiles"] == 4 and row["verdict"] == "pass", row["summary"]
    readings = read_results(cell.cell, kind="roughness")
    assert len({(record.at_x_mm, record.at_y_mm) for record in readings}) == 4
    for reading in readings:
        assert reading.ra_um == pytest.approx(reading.truth["ra_um"], rel=0.2)


def test_edited_recipe_applies_to_next_job(create_cleaning_cell):
    cell = create_cleaning_cell()
    path = cell.source.path
    text = path.read_text()

    def clean_one_tile(max_energy_mj):
        edit = f"size_mm = [9, 7]\nenergy_mj = [1.5, {max_energy_mj}]\nfrequency_khz = [20, 20]"
        path.write_text(text.replace("size_mm = [18, 14]", edit))
        job_result = run_cleaning_job(client)
        assert job_result.values["tiles"] == 1, job_result.summary
        assert job_result.configuration == read_results(cell, kind="settings")[-1].configuration
        return job_result

    with running(cell) as client:
        # 60 W removes no simulated rust, so nothing may fire.
        assert clean_one_tile(3).reason_code == "no_feasible_settings"
        assert not get_world(client).lit_s
        clean_one_tile(8)
    passes = read_results(cell, kind="laser_pass")
    assert {(laser_pass.tile, laser_pass.frequency_khz) for laser_pass in passes} == {(1, 20)}
    assert max(laser_pass.energy_mj for laser_pass in passes) <= 8
