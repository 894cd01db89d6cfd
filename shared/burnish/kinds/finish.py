"""The `finish` kind of model. Its predictions are fields of a roughness result."""

from pathlib import Path

from burnish.kinds.base import Kind


def _load_model(path: Path) -> object:
    from burnish.finish.model import FinishModel

    return FinishModel(path)


KIND = Kind(load_model=_load_model)
