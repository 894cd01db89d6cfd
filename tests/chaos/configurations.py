"""Checks that the journal has a `settings` record of each configuration that was applied."""

import itertools

from burnish.config.version import list_changes


def find_unrecorded_edits(records):
    """A temporary edit need not be applied. Any other has a record of its old and new values."""
    settings = records.select_kind("settings")
    revisions = [edit for edit in records.cell.editor.revisions if not edit.is_temporary]
    for old, new in itertools.pairwise(revisions):
        version = new.configuration.version
        later = [record for record in settings if record["row"] > new.last_row]
        versions = [record["configuration"] for record in later]
        if version not in versions:
            yield f"{records.cell.name} {version}: no record"
            continue
        # A half-copied model is a version of its own, so an edit may span several records.
        changes = [c for record in later[: versions.index(version) + 1] for c in record["changes"]]
        for expected in list_changes(old.configuration, new.configuration):
            if not all(
                any(
                    (change["key"], change.get(side)) == (expected["key"], expected[side])
                    for change in changes
                )
                for side in ("old", "new")
            ):
                yield f"{records.cell.name} {version}: {expected} is not among {changes}"


def find_unrecorded_versions(records):
    """Yield each job's start, and each pass, whose version no earlier record describes."""
    versions = set()
    for result in records.results:
        if result["kind"] == "settings":
            versions.add(result["configuration"])
        is_checked = result["kind"] == "start" or result.get("verdict") == "pass"
        if is_checked and result.get("configuration") not in versions:
            yield f"{records.cell.name} {result['id']}"
