"""A cell file and a journal, with results written directly instead of by services."""

from burnish.config.cell import read_cell
from burnish.messages.audit import SettingsRecorded
from burnish.messages.base import generate_id
from burnish.messages.jobs import PartFinished, PartStarted
from burnish.messages.records import Gap
from burnish.messages.roughness import RoughnessMeasured
from burnish.messages.spray import SprayRunEvaluated
from burnish.records.decisions import create_override, create_rework, create_withdrawal
from burnish.records.gauging import gauge_reading
from burnish.storage.journal import Journal
from burnish.verdict import evaluate_interval, select_worst_verdict

CELL_TEXT = """
name = "test"
services = {{ recorder = 1 }}
cameras.top = {{ kind = "folder", folder = "frames" }}
cameras.side = {{ kind = "folder", folder = "frames" }}
[recipes.single]
kind = "inspection"
camera = "top"
max_ra_um = {limit}
[recipes.worst]
kind = "inspection"
camera = "top"
max_ra_um = {limit}
views = ["left", "right"]
[recipes.mean]
kind = "inspection"
camera = "top"
max_ra_um = {limit}
views = ["left", "right"]
aggregate = "mean"
[recipes.counted]
kind = "inspection"
camera = "top"
max_ra_um = {limit}
views = 3
[recipes.cameras]
kind = "inspection"
camera = "top"
max_ra_um = {limit}
views = {{ above = {{}}, beside = {{ camera = "side" }} }}
[recipes.coat]
kind = "spray"
limits = {{ thickness_um = {{ min = 50, max = 60 }}, ra_um = {{ max = {limit} }} }}
"""
HALF_WIDTH_UM = 0.25
# Values of Ra with each verdict under the default limit.
GOOD, BORDERLINE, BAD = 1.0, 2.0, 3.0


class Recording:
    def __init__(self, directory):
        self.path = directory / "cell.toml"
        self.journal = None
        self.open_journal()
        self.set_limit(limit=2.0)

    def open_journal(self):
        if self.journal:
            self.journal.close()
        self.journal = Journal(self.path.parent / "state", writable=True)
        self.journal.database.execute("PRAGMA synchronous = OFF")

    def set_limit(self, limit):
        self.limit, self.version = limit, generate_id()
        self.path.write_text(CELL_TEXT.format(limit=limit))
        self.cell = read_cell(self.path)
        detail = self.cell.model_dump(mode="json", include={"recipes"}, exclude_none=True)
        self.commit_results(
            SettingsRecorded(version="0", configuration=self.version, detail=detail)
        )

    def commit_results(self, *results):
        self.journal.commit(results)
        return results[-1]

    def get_status(self, part="A"):
        return self.journal.parts.get_status(part)

    def get_decision(self, part="A"):
        status = self.get_status(part)
        return status.status, status.decided_by

    def create_image(self, ra_um, part="A", recipe="single", **fields):
        low, high = ra_um - HALF_WIDTH_UM, ra_um + HALF_WIDTH_UM
        values = {"ra_um": ra_um, "low_um": low, "high_um": high}
        defaults = {
            "input_id": generate_id(),
            "source": "top",
            "max_ra_um": self.limit,
            "verdict": evaluate_interval(low, high, maximum=self.limit),
            "configuration": self.version,
            **({} if "refused" in fields else values),
        }
        return RoughnessMeasured(part=part, recipe=recipe, **defaults | fields)

    def add_image(self, ra_um, part="A", recipe="single", **fields):
        return self.commit_results(self.create_image(ra_um, part, recipe, **fields))

    def start_job(self, part="A", recipe="single", dry_run=False, **fields):
        """Return the fields that tie a result to the job."""
        subject = {"part": part, "job": generate_id(), "recipe": recipe}
        detail = self.cell.recipes[recipe].model_dump(mode="json")
        defaults = {"by": "operator", "detail": detail, "configuration": self.version}
        self.commit_results(PartStarted(**subject, dry_run=dry_run, **defaults | fields))
        return subject

    def finish_job(self, subject, verdict, ending="finished"):
        self.commit_results(PartFinished(**subject, verdict=verdict, ending=ending, summary=ending))

    def add_job(self, ra_um, part="A", **fields):
        subject = self.start_job(part, **fields)
        self.finish_job(subject, self.add_image(ra_um, **subject).verdict)
        return subject["job"]

    def add_spray(self, ra_um, thickness_um=55.0, part="A", **fields):
        limits = {"thickness_um": (50, 60), "ra_um": (None, self.limit)}
        predicted = {
            name: {"value": value, "low": value - HALF_WIDTH_UM, "high": value + HALF_WIDTH_UM}
            for name, value in {"thickness_um": thickness_um, "ra_um": ra_um}.items()
        }
        verdict = select_worst_verdict(
            evaluate_interval(
                estimate["low"], estimate["high"], minimum=limits[name][0], maximum=limits[name][1]
            )
            for name, estimate in predicted.items()
        )
        defaults = {
            "input_id": generate_id(),
            "settings": {"speed": 1},
            "configuration": self.version,
        }
        judged = {"model": "m", "limits": limits, "predicted": predicted, "verdict": verdict}
        return self.commit_results(
            SprayRunEvaluated(part=part, recipe="coat", **judged, **defaults | fields)
        )

    def add_gap(self, part="A", **fields):
        self.commit_results(
            Gap(part=part, stream=generate_id(), first=1, last=1, reason="overload", **fields)
        )

    def add_reading(self, value, part="A", quantity="ra_um", **options):
        return self.commit_results(
            gauge_reading(self.cell, part, value, quantity, by="gauger", **options)
        )

    def add_withdrawal(self, reading):
        decision = {"by": "inspector", "reason": "wrong part"}
        self.commit_results(create_withdrawal(self.cell, reading.part, reading.id, **decision))

    def add_rework(self, part="A"):
        self.commit_results(create_rework(self.cell, part, by="inspector", reason="polished"))

    def add_override(self, status, part="A"):
        self.commit_results(
            create_override(self.cell, part, status, by="inspector", reason="concession")
        )
