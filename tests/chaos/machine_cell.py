"""The cell that runs cleaning, alignment and tube jobs, and its simulator."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from burnish.cleaning.trials import write_trials
from burnish.messages.frames import FrameRendered, RenderFrame
from burnish.profile.calibration import calibrate_scanner
from burnish.runtime.host import ServiceHost
from burnish.runtime.mqtt_bus import MqttBus
from burnish.sim.bench import simulate_coupon_trials
from burnish.sim.scenes.stripe import create_scanner
from burnish.sim.station import calibrate_simulated_camera
from burnish_services import simulator
from burnish_services.cell_types.cleaning.trial_store import get_trials_path

PIN_DIAMETER_MM = 16
SETTINGS = """
    simulator = 1
    camera-capture = 1
    gantry-motion = 1
    laser-control = 1
    spot-aligner = 1
    profile-cleaner = 1
    job-runner = 1
    [simulator]
    rate = 20
    [gantry]
    port = "gantry.tty"
    max_speed_mm_s = 200
    acceleration_mm_s2 = 3000
    status_hz = 50
    boot_s = 0
    reply_timeout_s = 5
    [laser]
    port = "laser.tty"
    lease_s = 5
    reply_timeout_s = 5
    [cameras]
    plate = { kind = "simulated", scene = "plate", size_px = [160, 120] }
    spot = { kind = "simulated", scene = "spot", size_px = [256, 192], mm_per_px = 0.04 }
    stripe = { kind = "simulated", scene = "stripe", size_px = [960, 540], task = "stripe" }
    [profile.calibrations]
    stripe = "stripe.json"
    [cleaning]
    camera = "plate"
    field_mm = [10, 7.5]
    mount = "side-by-side"
    empty_table_mm = [60, 60]
    [recipes.alignment]
    kind = "alignment"
    start_mm = [50, 50]
    search = { camera = "spot", step_mm = 1, tolerance_px = 2 }
    [recipes.cleaning]
    kind = "cleaning"
    alignment = "alignment"
    origin_mm = [100, 100]
    size_mm = [9, 7]
    [recipes.tube]
    kind = "tube"
    camera = "stripe"
    nominal_mm = 20
    max_ovality = 0.07
    bend = { start_mm = [80, 80], heading_deg = 80, radius_mm = 80, angle_deg = 20, step_mm = 14 }
"""


class Simulator(simulator.Simulator):
    """Retains each part's plate, and the ground truth of each of its frames."""

    def __init__(self, cell, bus):
        super().__init__(cell, bus)
        self.plates, self.truths = {}, defaultdict(list)
        self.frame_counts, self.plate_faults = Counter(), {}

    def on_render(self, request: RenderFrame) -> Iterator[FrameRendered]:
        if faults := self.plate_faults.pop(request.part, None):
            self.world.plate.faults = faults  # The new part's plate inherits them.
        for reply in super().on_render(request):
            self.frame_counts[request.camera] += 1
            self.truths[request.part].append(reply.truth)
            if request.camera == "plate":
                self.plates[request.part] = self.world.plate
            yield reply


@contextmanager
def run_simulator(cell):
    """Run it in this process, so that the audit can read its world."""
    host = ServiceHost(lambda cell: nullcontext(Simulator(cell, MqttBus(cell, Simulator.name))))
    host.start(cell)
    try:
        yield host.service
    finally:
        host.stop()


def prepare_machine(cell):
    """Create the station calibration, the stripe calibration and the coupon trials."""
    calibrate_simulated_camera(cell, "plate")
    pin_images = create_scanner(cell.cameras["stripe"]).render_pin_views(PIN_DIAMETER_MM, seed=0)
    calibration, _ = calibrate_scanner(pin_images, PIN_DIAMETER_MM)
    calibration.model_copy(update={"simulated": True}).write(cell.profile.calibrations["stripe"])
    path = get_trials_path(cell, "steel", coupon=True)
    path.parent.mkdir(parents=True)
    write_trials(path, simulate_coupon_trials(seed=0))
