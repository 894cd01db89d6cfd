"""The backups that earlier releases wrote."""

from pathlib import Path

BACKUP_DIRECTORY = Path(__file__).parents[1] / "lifecycle" / "released"
BACKUPS = sorted(BACKUP_DIRECTORY.glob("*.zip"))


def restore_backup(burnish, backup, directory):
    """Restore `backup` into `directory`, and return the cell file."""
    result = burnish("restore", directory / "cell.toml", backup)
    assert result.status == 0, result.err
    return directory / "cell.toml"
