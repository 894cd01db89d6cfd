"""The arming state machine: a laser emits only after a fresh arming, under an unexpired lease."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from burnish.devices.laser import Beam, Laser, LaserStateName
from burnish.devices.link import DeviceFault
from burnish.devices.settings import LaserSettings
from burnish.errors import BurnishError

RESET_HINT = "Run `burnish machine reset` once the cause is removed."
_POLL_INTERVALS_S = {"unknown": 0.5, "fault": 1.0, "disarmed": 1.0, "armed": 0.25, "emitting": 0.1}


class Arming:
    """The sole user of its laser. Not thread-safe; call `poll_if_due` frequently.

    In the state `fault` the laser has confirmed that it is off. In `unknown` it has not.
    """

    def __init__(
        self, laser: Laser, config: LaserSettings, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._laser = laser
        self._config = config
        self._clock = clock
        self._expires_at = self._polled_at = -1e9
        self.connection_error: str | None = "the laser has not replied yet"
        self.fault: str | None = None
        self.token: str | None = None
        self.beam: Beam | None = None
        self.guide_on = False
        self.alarms: tuple[str, ...] = ()

    @property
    def state(self) -> LaserStateName:
        if self.connection_error:
            return "unknown"
        if self.fault:
            return "fault"
        return "emitting" if self.beam else "armed" if self.token else "disarmed"

    def arm_laser(self) -> None:
        """Verify the laser's set-up and alarms, and issue a `token` unless one is current."""
        self._require_state("disarmed", "armed")
        with self._latch_device_faults():
            self._laser.prepare()
            self._poll_laser()
        self._require_state("disarmed", "armed")
        if self.alarms:
            raise BurnishError(f"{self._alarm_message}. Remove the cause, then reset.")
        self.token = self.token or secrets.token_hex(8)
        self._expires_at = self._clock() + self._config.idle_disarm_s

    def disarm_laser(self) -> None:
        """Revoke the token and stop emission."""
        self.token = None
        self.stop_emission()

    def start_emission(self, token: str, beam: Beam) -> None:
        """Emit `beam` for one lease. A wrong `token` or a second call latches a fault."""
        self._check_expiry()
        if self.beam:
            self.latch_fault("a second fire command arrived during emission.")
        elif self.token and token != self.token:
            self.latch_fault("a fire command had the token of another arming.")
        self._require_state("armed")
        self._config.check_beam(beam)
        with self._latch_device_faults():
            beam = self._laser.set_beam(beam)
            self._laser.emit()
        self.beam = beam
        self._expires_at = self._clock() + self._config.lease_s

    def renew_lease(self, token: str, duration_s: float) -> None:
        """Extend the lease to at most `lease_s` from now. An expired lease is not renewed."""
        self._check_expiry()
        if self.beam and token == self.token:
            expires_at = self._clock() + min(duration_s, self._config.lease_s)
            self._expires_at = max(self._expires_at, expires_at)

    def stop_emission(self) -> None:
        """Stop emission, in any state."""
        if self.beam:
            self._expires_at = self._clock() + self._config.idle_disarm_s
        self.beam = None
        try:
            self._laser.off()
        except DeviceFault as error:
            self.token = None
            if not self.connection_error:
                self.fault = self.fault or str(error)
                self.connection_error, self._polled_at = str(error), -1e9

    def latch_fault(self, cause: str) -> None:
        """Latch `cause` unless a fault is already latched, then disarm and stop emission."""
        self.fault = self.fault or cause
        self.disarm_laser()

    def reset_fault(self) -> None:
        """Clear the latched fault and the laser's alarms, and leave the laser disarmed."""
        self.disarm_laser()
        self._require_state("fault", "disarmed")
        with self._latch_device_faults():
            self._laser.clear_alarms()
            self._poll_laser()
        if self.alarms:
            raise BurnishError(f"{self._alarm_message}. Remove the cause first.")
        self.fault = None

    def set_guide_beam(self, on: bool) -> None:
        """Switch the guide beam. Enabling it disarms: operators view it, and it blocks emission."""
        if on:
            self._require_state("disarmed", "armed")
            self.token = None
        if on or self.guide_on:
            with self._latch_device_faults():
                self._laser.guide(on)
            self.guide_on = on

    def poll_if_due(self) -> bool:
        """Expire the lease or the arming, poll the laser if due, and return whether it was."""
        self._check_expiry()
        if self._clock() - self._polled_at < _POLL_INTERVALS_S[self.state]:
            return False
        try:
            if self.connection_error:
                self._laser.connect()
                self._laser.guide(False)
                self.connection_error = None
            self._poll_laser()
        except DeviceFault as error:
            if self.connection_error:
                self.connection_error, self._polled_at = str(error), self._clock()
            else:
                self.latch_fault(str(error))
        return True

    def _check_expiry(self) -> None:
        if self._clock() < self._expires_at:
            return
        if self.beam:
            self.latch_fault("the emission lease expired: no gantry progress was reported in time.")
        self.token = None

    def _poll_laser(self) -> None:
        self._polled_at = self._clock()
        report = self._laser.report()
        self.alarms, self.guide_on = report.alarms, report.guide_on
        # An open door is not a fault while disarmed, since parts are loaded through it.
        if report.alarms and self.token:
            self.latch_fault(f"{self._alarm_message}.")
        elif report.emitting != bool(self.beam):
            change = "started" if report.emitting else "stopped"
            self.latch_fault(f"the laser {change} emitting without a command.")

    @property
    def _alarm_message(self) -> str:
        return f"the laser reports an alarm: {', '.join(self.alarms)}"

    def _require_state(self, *states: LaserStateName) -> None:
        if self.state not in states:
            raise BurnishError(describe_refusal(self.state, self.connection_error or self.fault))

    @contextmanager
    def _latch_device_faults(self) -> Iterator[None]:
        try:
            yield
        except DeviceFault as error:
            self.latch_fault(str(error))
            raise


def describe_refusal(state: LaserStateName, cause: str | None) -> str:
    """Return a refusal message that names the laser's `state` and the remedy."""
    return {
        "unknown": f"the laser's state is unknown: {cause}",
        "fault": f"the laser has a fault: {cause} {RESET_HINT}",
        "disarmed": "the laser is not armed. Run `burnish machine arm`.",
    }.get(state, f"the laser is {state}.")
