"""Records each configuration version, so that results stay interpretable after an edit."""

from burnish import __version__
from burnish.config.version import Configuration, list_changes
from burnish.messages.audit import SettingsRecorded
from burnish.messages.base import Result
from burnish.parts.measurements import Fields
from burnish.storage.journal import Journal
from burnish.storage.queries import read_latest, read_preceding

_MAX_SEARCHED = 50


def create_settings_records(
    configuration: Configuration, journal: Journal, *, simulated: bool
) -> list[Result]:
    """Return a record of `configuration` and of what changed, unless it is the last recorded."""
    last = next(iter(read_latest(journal, SettingsRecorded, 1)), None)
    if last and (last.configuration, last.version) == (configuration.version, __version__):
        return []
    # A record with no version holds absolute paths, which would all seem to have changed.
    previous = last and last.configuration and Configuration(last.detail, last.files)
    record = SettingsRecorded(
        version=__version__,
        configuration=configuration.version,
        previous=last and last.configuration,
        changes=list_changes(previous, configuration) if previous else [],
        files=configuration.files,
        detail=configuration.settings,
        simulated=simulated,
    )
    return [record]


def find_settings_record(journal: Journal, result: Fields) -> Fields | None:
    """Return the record of the configuration that judged `result`, or the last one before it."""
    records = read_preceding(journal, result, "settings", _MAX_SEARCHED)
    version = result.get("configuration")
    matching = [record for record in records if record.get("configuration") == version]
    return next(iter(matching or records), None)
