"""The simulated gantry's status reports, with Grbl's intermittent `WCO` and `Ov` fields."""

from collections.abc import Mapping

from burnish.devices.gantry import Point
from burnish.sim.dialects import Dialect
from burnish.sim.planner import Planner


class StatusReporter:
    def __init__(self, settings: Mapping[int, float], dialect: Dialect) -> None:
        self._settings = settings
        self._dialect = dialect
        self.work_offset: Point = (0.0, 0.0)
        self.reset_state()

    def reset_state(self) -> None:
        self._until_offset = self._until_overrides = 0
        self._output = 5
        self._feed_percent = 100

    def reduce_feed_override(self) -> None:
        """Lower the reported feed override by 10%. The motion itself is unaffected."""
        self._feed_percent, self._until_overrides = max(self._feed_percent - 10, 10), 0

    def set_work_offset(self, offset: Point) -> None:
        self.work_offset, self._until_offset = offset, 0

    def set_output_mode(self, output: int) -> None:
        self._output, self._until_overrides = output, 0

    def format_status(
        self,
        state: str,
        planner: Planner,
        buffered_bytes: int,
        power: float,
        output: int,
        inputs: str,
    ) -> str:
        mask, dialect, idle = int(self._settings[10]), self._dialect, state in ("Idle", "Alarm")
        if output == 5 != self._output and state == "Hold:0":
            self._until_overrides = 0
        x, y = planner.round_to_steps(planner.position)
        if mask & 1:
            fields = [state, f"MPos:{self._format_axes(x, y)}"]
        else:
            fields = [
                state,
                f"WPos:{self._format_axes(x - self.work_offset[0], y - self.work_offset[1])}",
            ]
        if mask & 2:
            free_blocks = dialect.block_count - len(planner.blocks)
            fields.append(f"Bf:{free_blocks},{dialect.receive_bytes - buffered_bytes}")
        fields.append(f"FS:{planner.speed_mm_s * 60:.0f},{power:.0f}")
        if inputs:
            fields.append(f"Pn:{inputs}")
        self._until_offset -= 1
        if self._until_offset < 0:
            self._until_offset = 9 if idle else 29
            self._until_overrides = self._until_overrides or 1
            fields.append(f"WCO:{self._format_axes(*self.work_offset)}")
        self._until_overrides -= 1
        if self._until_overrides < 0:
            self._until_overrides = 9 if idle else 19
            fields.append(f"Ov:{self._feed_percent},100,100")
            fields += {3: ["A:S"], 4: ["A:C"] * bool(power)}.get(output, [])
        return f"<{'|'.join(fields)}>"

    def _format_axes(self, x: float, y: float) -> str:
        unit_mm, digits = (25.4, 4) if self._settings[13] else (1, 3)
        return ",".join(f"{value / unit_mm:z.{digits}f}" for value in (x, y, 0))
