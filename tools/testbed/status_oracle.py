"""A reference implementation of the status rules, which shares no code with Burnish.

It retains every image, and recomputes the status from scratch on each call.
"""

from dataclasses import dataclass, field

SEVERITY = ["pass", "measure", "refused", "fail"]


def compute_verdict(value, half_width, limit):
    if value + half_width <= limit:
        return "pass"
    return "fail" if value - half_width > limit else "measure"


@dataclass(eq=False)
class Image:
    """`defect` is None, "blurred", "too_rusty" or "drift"."""

    ra_um: float
    half_width: float
    limit: float
    view: str | None = None
    defect: str | None = None

    @property
    def has_value(self):
        return self.defect in (None, "drift")

    @property
    def verdict(self):
        if not self.has_value:
            return "refused"
        verdict = compute_verdict(self.ra_um, self.half_width, self.limit)
        return "measure" if self.defect and verdict == "pass" else verdict


@dataclass
class Attempt:
    recipe: str
    images: list[Image] = field(default_factory=list)
    versions: set[str] = field(default_factory=set)
    is_broken: bool = False  # It has a gap, or its job did not finish.
    is_aborted: bool = False
    is_reworked: bool = False
    is_failure_cleared: bool = False

    @property
    def is_complete(self):
        needed = {"left", "right"} if self.recipe in ("worst", "mean") else set()
        has_views = needed <= {image.view for image in self.images}
        return self.images and has_views and not self.is_broken and len(self.versions) == 1

    def is_superseded(self, view, version, limit):
        """Return whether a free-running image opens a new attempt."""
        is_new_version = bool(self.versions - {version})
        if self.recipe == "single" or view is None:
            return (
                is_new_version
                and self.verdict == "pass"
                and all(image.ra_um + image.half_width <= limit for image in self.images)
            )
        has_views = self.is_aborted or {"left", "right"} <= {image.view for image in self.images}
        is_void = self.verdict == "refused" or (is_new_version and self.verdict != "fail")
        return has_views and is_void

    def list_averaged(self):
        first = {image.view: image for image in reversed(self.images) if image.view}
        return [image for image in first.values() if self.recipe == "mean" and image.has_value]

    @property
    def verdict(self):
        averaged = self.list_averaged()
        verdicts = [image.verdict for image in self.images if image not in averaged]
        verdicts += ["measure" for image in averaged if image.defect]
        if len(averaged) == 2:
            last = max(averaged, key=self.images.index)
            mean = (averaged[0].ra_um + averaged[1].ra_um) / 2
            verdicts.append(compute_verdict(mean, last.half_width, last.limit))
        return max([*verdicts, "pass" if self.is_complete else "refused"], key=SEVERITY.index)


@dataclass
class Reading:
    attempt: Attempt
    images: list[Image]
    value: float
    limit: float
    is_cleared: bool = False


@dataclass
class Part:
    attempts: list[Attempt] = field(default_factory=list)
    readings: dict[str, Reading] = field(default_factory=dict)
    override: str | None = None

    def revoke_pass_override(self):
        self.override = None if self.override == "pass" else self.override

    def begin_attempt(self, recipe):
        self.revoke_pass_override()
        self.attempts.append(Attempt(recipe))
        return self.attempts[-1]

    def get_open_attempt(self):
        return self.attempts[-1] if self.attempts and not self.attempts[-1].is_reworked else None

    def add_image(self, attempt, image, version):
        attempt.images.append(image)
        attempt.versions.add(version)
        if image.verdict != "pass":
            self.revoke_pass_override()
        completes_mean = image in attempt.list_averaged() and len(attempt.list_averaged()) == 2
        if image.verdict == "fail" or (completes_mean and attempt.verdict == "fail"):
            attempt.is_failure_cleared = False

    def add_reading(self, id, value, limit_in_force):
        attempt = self.attempts[-1]
        limit = min(limit_in_force, *(image.limit for image in attempt.images))
        self.readings[id] = Reading(attempt, list(attempt.images), value, limit)

    def record_decision(self, override):
        """Record an override, or a rework if `override` is None."""
        self.override = override
        for attempt in self.attempts:
            attempt.is_failure_cleared = True
            attempt.is_reworked |= override is None
        for reading in self.readings.values():
            reading.is_cleared = True

    def compute_status(self):
        if not self.attempts:
            return None
        if (
            self.override == "fail"
            or any(r.value > r.limit and not r.is_cleared for r in self.readings.values())
            or any(a.verdict == "fail" and not a.is_failure_cleared for a in self.attempts)
        ):
            return "fail"
        if self.override:
            return "pass"
        attempt = self.attempts[-1]
        if attempt.is_reworked:
            return "refused"
        return "pass" if self._is_released(attempt) else attempt.verdict

    def _is_released(self, attempt):
        readings = [reading for reading in self.readings.values() if reading.attempt is attempt]
        if not (readings and attempt.is_complete) or attempt.verdict == "fail":
            return False
        good = [
            reading
            for reading in readings
            if reading.value <= min(reading.limit, readings[-1].limit)
        ]
        return all(
            image.defect != "too_rusty" and any(image in reading.images for reading in good)
            for image in attempt.images
            if image.verdict != "pass"
        )
