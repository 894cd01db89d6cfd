"""Limits the shared files that name a cell type, using the tube cell as the example."""

import re
from pathlib import Path

REPOSITORY = Path(__file__).parents[3]
SEARCH_PATTERNS = ["shared/**/*", "services/**/*", "tools/**/*", "deploy/**/*", "pyproject.toml"]
SOURCE_SUFFIXES = {".py", ".html", ".js", ".toml", ".yaml"}

# The tube cell's packages, service, classes, recipe kind, result type and camera task.
TUBE_NAMES = re.compile(
    r"""\btube\b[."']|["'](section|stripe)["']|"profile": "clean"""
    r"""|(burnish|messages|kinds)\.(profile|section)\b"""
    r"|profile[-_]cleaner|\b(Tube|Stripe)[A-Z]|SectionMeasured|NO_STRIPE"
)
# Its own files, which are named for it, the test bed, and the manual's index.
EXCLUDED_PATHS = re.compile(r"tube|profile|section|stripe|^tools/(testbed|reference)/")

# Every cell type with its own package, service, recipe and command is listed in these.
REGISTRATION_FILES = {
    "services/burnish_services/cell_types/__init__.py",
    "services/burnish_services/catalog.py",
    "services/burnish_services/cli/__init__.py",
    "shared/burnish/config/cell.py",
    "pyproject.toml",
}
# The tube cell also extends these shared features, which a cell type is free not to do.
EXTENSION_FILES = {
    "a new camera task": ["shared/burnish/subject.py", "shared/burnish/messages/frames.py"],
    "a new simulated scene": [
        "shared/burnish/config/camera.py",
        "shared/burnish/sim/scenes/__init__.py",
    ],
    "a new reason code": [
        "shared/burnish/reasons.py",
        "services/burnish_services/plc_gateway/codes.py",
    ],
    "replay and gauge readings": ["shared/burnish/kinds/__init__.py"],
    "batched results": ["services/burnish_services/recorder/__init__.py"],
    "a custom chart": [
        "services/burnish_services/console/run_charts.py",
        "shared/burnish/report/drawings.html",
    ],
    "limits in the recipe editor": [
        "services/burnish_services/console/html/recipe_preview.html",
        "shared/burnish/records/recipe_limits.py",
        "shared/burnish/records/rejudging.py",
    ],
    "quality studies": [
        "shared/burnish/records/series.py",
        "shared/burnish/records/studies.py",
        "shared/burnish/storage/quality_queries.py",
    ],
    "a cause in the customer's report": ["shared/burnish/report/statements.py"],
    "precompiled kernels": ["tools/compile_kernels.py"],
}


def find_shared_files_naming_tube():
    paths = (path for pattern in SEARCH_PATTERNS for path in REPOSITORY.glob(pattern))
    sources = {
        path.relative_to(REPOSITORY).as_posix(): path.read_text("utf-8")
        for path in paths
        if path.suffix in SOURCE_SUFFIXES
    }
    return {
        name
        for name, source in sources.items()
        if not EXCLUDED_PATHS.search(name) and TUBE_NAMES.search(source)
    }


def test_tube_cell_is_registered_in_five_shared_files():
    extension_files = {name for names in EXTENSION_FILES.values() for name in names}
    registration_files = find_shared_files_naming_tube() - extension_files
    assert registration_files == REGISTRATION_FILES
    assert len(registration_files) <= 5
