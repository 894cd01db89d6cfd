"""The location of the real images, profiles and tables, which are outside the repository."""

from pathlib import Path

DATA_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"
