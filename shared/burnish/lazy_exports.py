"""Package exports that are imported on first use, so that services do not load scikit-learn."""

import importlib
from collections.abc import Callable


def create_getattr(package: str, **names_by_module: list[str]) -> Callable[[str], object]:
    """Return a `__getattr__` for `package`. Each keyword lists the exports of a submodule."""

    def import_name(name: str) -> object:
        for module, names in names_by_module.items():
            if name in names:
                return getattr(importlib.import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return import_name
