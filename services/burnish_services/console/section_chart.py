"""The chart of a tube's cross-section: the latest one, or the worst once the job has ended."""

from collections.abc import Sequence
from pathlib import Path

from burnish.parts.measurements import Fields
from burnish.report.charts import project_outline
from burnish.storage.journal import Journal
from burnish_services.console import templates


def render_section_chart(run: Sequence[Fields], state_directory: Path) -> str:
    """Return the chart's HTML. `run` has at least one `section` result."""
    latest_by_type = {result["kind"]: result for result in run}
    worst = None
    if worst_id := latest_by_type.get("part", {}).get("detail", {}).get("worst_section"):
        with Journal(state_directory) as journal:  # `run` no longer has that result's points.
            worst = journal.find_entry(str(worst_id))
    result = worst.fields if worst else latest_by_type["section"]
    return templates.render_page(
        "section_chart", result=result, is_worst=bool(worst), points=project_outline(result)
    )
