"""The Python reference, from signatures and docstrings."""

import ast
import importlib
import inspect
import textwrap
from collections.abc import Iterator
from functools import reduce
from typing import Any

from tools.reference.markdown import join_blocks
from tools.reference.public_names import PUBLIC_NAMES

INTRODUCTION = """\
# Python reference

Generated from the docstrings by `make generated`. [The Python guide](api.md) has examples.
Other names are internal, and may change.
"""


def render_page() -> str:
    blocks = [INTRODUCTION]
    for module_name, names in PUBLIC_NAMES.items():
        module = importlib.import_module(module_name)
        blocks.append(f"## {module_name}")
        for name in names.split():
            blocks += _render_object(name, reduce(getattr, name.split("."), module))
    return join_blocks(blocks)


def _render_object(name: str, public_object: Any) -> Iterator[str]:
    if isinstance(public_object, property):
        public_object = public_object.fget
    if not (docstring := inspect.getdoc(public_object)):
        raise ValueError(f"{name} is public, so it needs a docstring")
    yield f"### {name}"
    yield "```text\n" + _format_signature(name, public_object) + "\n\n" + docstring + "\n```"


def _format_signature(name: str, public_object: Any) -> str:
    """Return the signature as the source writes it, since evaluated annotations are unreadable."""
    node = ast.parse(textwrap.dedent(inspect.getsource(public_object))).body[0]
    if isinstance(node, ast.ClassDef):
        fields = [ast.unparse(item) for item in node.body if isinstance(item, ast.AnnAssign)]
        constructors = (item for item in node.body if getattr(item, "name", "") == "__init__")
        if (node := next(constructors, None)) is None:
            return "\n    ".join([f"class {name}", *fields])
    for parameters in node.args.posonlyargs, node.args.args:
        parameters[:] = [item for item in parameters if item.arg not in ("self", "cls")]
    returns = f" -> {ast.unparse(node.returns)}" if node.returns and node.name != "__init__" else ""
    return textwrap.fill(
        f"{name}({ast.unparse(node.args)}){returns}", 100, subsequent_indent="    "
    )
