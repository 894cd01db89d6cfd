import importlib
import pkgutil

from burnish import kinds


def test_every_defined_kind_is_registered():
    names = [module.name for module in pkgutil.iter_modules(kinds.__path__)]
    modules = {name: importlib.import_module(f"burnish.kinds.{name}") for name in names}
    defined = {name for name, module in modules.items() if hasattr(module, "KIND")}
    assert defined and defined <= kinds.KINDS.keys()
