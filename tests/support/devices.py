"""Simulated devices on a manually stepped clock, without threads or ports."""

from burnish.devices.link import DeviceFault
from burnish.devices.settings import GantrySettings, LaserSettings
from burnish.devices.ylp import Ylp
from burnish.sim.laser import SimulatedLaser
from burnish.sim.world import World


class SteppedClock:
    seconds = 0.0

    def get_time(self):
        return self.seconds


def create_stepped_world():
    world = World()
    world.clock = SteppedClock()
    return world


def run_until(world, gantry, seconds, step_s=0.005):
    while world.clock.seconds < seconds:
        world.clock.seconds = min(seconds, world.clock.seconds + step_s)
        gantry.advance_time()


class ExposureLog(list):
    """A workpiece that logs each exposure: start, end, speed, energy, frequency, pulse width."""

    def expose_segment(self, *exposure):
        self.append(exposure)


def create_gantry_settings(port="unused", **changes):
    settings = {"max_speed_mm_s": 200, "acceleration_mm_s2": 2000, "status_hz": 200, "boot_s": 0}
    return GantrySettings(port=str(port), **{"reply_timeout_s": 10, **settings, **changes})


class LoopbackLaser:
    """The real driver and the simulated laser, on an in-memory link with no latency."""

    def __init__(self, **changes):
        self.config = LaserSettings(port="unused", **{"reply_timeout_s": 0.002, **changes})
        self.world = create_stepped_world()
        self.device = SimulatedLaser(self.world, self.config)
        self.driver = Ylp(self.config, open_link=lambda *_: self)
        self.fault = None
        self.sent = []

    def write_bytes(self, data):
        if self.fault == "unplugged":
            raise DeviceFault("the port failed.")
        if self.fault != "cut":
            self.sent.append(data)
            self.device.receive_bytes(data)

    def read_line(self, timeout_s):
        replies = self.device.replies
        if self.fault == "dropped":
            replies.clear()
        if not replies or self.fault == "late":
            return None
        line = replies.pop(0).decode().strip()
        return line * 2 if self.fault == "fused" else line

    def close(self):
        pass
