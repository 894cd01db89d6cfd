"""The mechanics and the gate output of the simulated gantry."""

from collections.abc import Mapping

from burnish.devices.gantry import Point
from burnish.sim.planner import Planner
from burnish.sim.world import World


class Drive:
    def __init__(self, world: World, settings: Mapping[int, float], backlash_mm: float) -> None:
        self.planner = Planner(settings)
        self._world = world
        self._settings = settings
        self._backlash_mm = backlash_mm
        self._machine_zero = world.position_mm
        self.min_duty = 0.0  # The duty cycle at a power of 0, and under M5.

    @property
    def home(self) -> Point:
        """The position of the limit switches, in the controller's current coordinates."""
        return -self._machine_zero[0], -self._machine_zero[1]

    def set_home_position(self, position: Point) -> None:
        self.planner.position = position
        self._machine_zero = -position[0], -position[1]

    def push_carriage(self, offset_mm: Point) -> None:
        """Move the unpowered carriage by hand, which the controller's step count does not show."""
        (x, y), (zero_x, zero_y) = self._world.position_mm, self._machine_zero
        self._world.position_mm = x + offset_mm[0], y + offset_mm[1]
        self._machine_zero = zero_x + offset_mm[0], zero_y + offset_mm[1]

    def advance_motion(
        self, seconds: float, braking: bool, output: int, is_output_disabled: bool
    ) -> None:
        """Advance by `seconds` under M3, M4 or M5. M4 scales the duty cycle by the speed."""
        for block, elapsed_s, length_mm in self.planner.advance_motion(seconds, braking):
            power = 0.0 if is_output_disabled or output == 5 else block.power
            duty = max(min(power / self._settings[30], 1), self.min_duty)
            is_speed_scaled = output == 4 and self._settings[32]
            self._world.set_gate(duty > 0)
            open_s = duty * (length_mm / block.requested_mm_s if is_speed_scaled else elapsed_s)
            self._world.move_head(
                (self._compute_head_position(0), self._compute_head_position(1)), open_s
            )

    def _compute_head_position(self, axis: int) -> float:
        motor, half_backlash = (
            self.planner.position[axis] + self._machine_zero[axis],
            self._backlash_mm / 2,
        )
        return min(max(self._world.position_mm[axis], motor - half_backlash), motor + half_backlash)
