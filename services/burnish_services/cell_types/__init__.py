"""The cell types. Each is a package with a `MANIFEST`, a demo, a demo cell file and a dashboard."""

from burnish_services.cell_types import alignment, cleaning, inspection, spray, tube

CELL_TYPES = {
    "inspection": inspection.MANIFEST,
    "cleaning": cleaning.MANIFEST,
    "alignment": alignment.MANIFEST,
    "tube": tube.MANIFEST,
    "spray": spray.MANIFEST,
}
