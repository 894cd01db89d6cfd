"""Active drift warnings, as published to the workers."""

from burnish.messages.base import Message, Result
from burnish.reasons import Reason, ReasonCode
from burnish.subject import Record


class DriftWarning(Record):
    """Applies to the results of `model`: from every camera and recipe, unless one is named."""

    model: str
    camera: str | None = None
    recipe: str | None = None
    summary: str


class DriftState(Message):
    """The active drift warnings. A result that one applies to cannot pass.

    Nor can a result of the configuration `golden_version`, for the cause in `golden_failure`.
    """

    topic = "state/drift"
    retained = True
    qos = 1

    warnings: tuple[DriftWarning, ...] = ()
    golden_failure: str | None = None
    golden_version: str | None = None

    def find_golden_block(self, version: str | None) -> Reason | None:
        """Return why the golden set forbids a pass under the configuration `version`, or None."""
        if self.golden_failure and version in (None, self.golden_version):
            return Reason(ReasonCode.GOLDEN_SET_FAILED, self.golden_failure)
        return None

    def find_block(self, result: Result) -> Reason | None:
        """Return why `result` cannot pass, or None if no warning applies to it."""
        for warning in self.warnings:
            if (
                warning.model == getattr(result, "model", None)
                and warning.camera in (None, result.source)
                and warning.recipe in (None, result.recipe)
            ):
                return Reason(ReasonCode.DRIFT, f"Drift: {warning.summary}")
        return self.find_golden_block(result.configuration)
