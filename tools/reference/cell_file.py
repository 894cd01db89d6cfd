"""The cell file reference, from the settings classes and their attribute docstrings."""

import ast
import inspect
import json
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, TypeAliasType, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from burnish.config.cell import Cell
from tools.reference.markdown import format_table, join_blocks

INTRODUCTION = """\
# The cell file

Generated from the settings classes by `make generated`.

One TOML file names a machine's services, devices, recipes and limits. `burnish init` writes a
commented, simulated one, and [deploy/cells](../deploy/cells) has some with real devices. An unknown
key, a quoted number or a NaN is an error that names the key. Paths are relative to the file. TOML
in the environment variable `BURNISH_SETTINGS` overrides it. It can be
[edited while the cell runs](deployment.md#editing-a-running-cell).
"""


def render_page() -> str:
    return join_blocks([INTRODUCTION, *_render_section(Cell, "", {})])


def _render_section(
    model: type[BaseModel], path: str, rendered: dict[type[BaseModel], str]
) -> Iterator[str]:
    kind_field = model.model_fields.get("kind")
    kinds = _list_choices(kind_field.annotation) if kind_field else []
    title = f"`[{path}]`" if path else "Top level"
    yield f"## {title}" + "".join(f": {kind}" for kind in kinds)
    if model in rendered:
        yield f"The same keys as {rendered[model]}."
        return
    rendered[model] = title
    if path and model.__doc__:
        yield inspect.cleandoc(model.__doc__)
    yield format_table(
        ["Key", "Default", "Meaning"],
        (
            (f"`{name}`", _format_default(field), _describe_key(model, name))
            for name, field in model.model_fields.items()
        ),
    )
    for name, field in model.model_fields.items():
        for suffix, child in _iter_sections(field.annotation):
            yield from _render_section(child, f"{path}.{name}{suffix}".lstrip("."), rendered)


def _iter_sections(annotation: Any) -> Iterator[tuple[str, type[BaseModel]]]:
    """Yield each settings class within `annotation`, with the suffix of its TOML path."""
    if isinstance(annotation, TypeAliasType):
        yield from _iter_sections(annotation.__value__)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield "", annotation
    prefix = ".NAME" if get_origin(annotation) is dict else ""
    for argument in get_args(annotation):
        for suffix, model in _iter_sections(argument):
            yield prefix + suffix, model


def _list_choices(annotation: Any) -> list[Any]:
    if isinstance(annotation, TypeAliasType):
        return _list_choices(annotation.__value__)
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for argument in get_args(annotation) for choice in _list_choices(argument)]


def _format_default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, BaseModel | Path) or default in (None, {}, [], ()):
        return ""  # A Path is computed for this host.
    return f"`{json.dumps(to_jsonable_python(default))}`"


def _describe_key(model: type[BaseModel], name: str) -> str:
    choices = ", ".join(f"`{item}`" for item in _list_choices(model.model_fields[name].annotation))
    if name == "kind":
        return choices
    docstrings = (_read_attribute_docstrings(base) for base in model.__mro__[:-2])
    description = next((items[name] for items in docstrings if name in items), "")
    return f"One of {choices}. {description}" if choices else description


@cache
def _read_attribute_docstrings(model: type) -> dict[str, str]:
    # Pydantic's use_attribute_docstrings would parse the source at every service's start.
    body = ast.parse(inspect.getsource(model)).body[0].body
    return {
        assignment.target.id: following.value.value
        for assignment, following in pairwise(body)
        if isinstance(assignment, ast.AnnAssign) and isinstance(following, ast.Expr)
    }
