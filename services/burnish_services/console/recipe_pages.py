"""Handlers of the recipe pages: the list, the editor, its preview and saving."""

import asyncio
import logging
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints
from pydantic_core import to_jsonable_python
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.flatten import flatten_mapping
from burnish.parts.labels import Label, parse_label
from burnish.reasons import ReasonCode
from burnish.records.recipe_editing import CellFile, RecipeEdit, save_recipe
from burnish.records.recipe_history import RecipeHistoryEntry, read_recipe_history
from burnish.records.recipe_limits import LimitField, list_limit_fields
from burnish.records.recipe_preview import preview_limits
from burnish.settings import Recipe
from burnish.users.roles import Role
from burnish_services.console import templates
from burnish_services.console.access import AccessControl
from burnish_services.console.controls import FormText
from burnish_services.console.routing import ConsoleRoute

MAX_HISTORY_ROWS = 200

log = logging.getLogger("console")


class _EditRequest(BaseModel, extra="forbid"):
    """The body of a preview or a save. See `RecipeEdit`."""

    name: FormText
    revision: FormText
    limits: dict[str, FormText] = Field(default_factory=dict, max_length=200)
    copy_name: FormText | None = None
    reason: Annotated[str, StringConstraints(strip_whitespace=True)] = ""

    def to_edit(self) -> RecipeEdit:
        return RecipeEdit(self.name, self.revision, self.limits, self.copy_name)


class RecipeHandlers:
    """The pages show the cell file, which is ahead of the services until a running job ends."""

    def __init__(self, access: AccessControl) -> None:
        self._access = access
        # Requests queue on the event loop, so that they never exhaust the controls' thread pool.
        self._lock = asyncio.Lock()

    def list_routes(self) -> list[ConsoleRoute]:
        editor, url = Role.QUALITY_ENGINEER, "/cells/{cell}/recipe"
        return [
            ConsoleRoute(f"{url}s", self.get_recipes_page, Role.VIEWER),
            ConsoleRoute(url, self.get_recipe_page, Role.VIEWER),
            ConsoleRoute(f"{url}/preview", self.post_preview, editor, method="POST"),
            ConsoleRoute(f"{url}/save", self.post_save, editor, method="POST"),
        ]

    async def get_recipes_page(self, request: Request) -> Response:
        cell = self._access.require_monitor(request).cell
        async with self._lock:
            values = await run_in_threadpool(_read_page_values, cell, None)
        return self._access.render_page(request, "recipes", **values)

    async def get_recipe_page(self, request: Request) -> Response:
        cell, query = self._access.require_monitor(request).cell, request.query_params
        name = query.get("name", "")[:200]
        async with self._lock:
            values = await run_in_threadpool(_read_page_values, cell, name)
        response = self._access.render_page(request, "recipe", **values, is_copy="copy" in query)
        response.status_code = 200 if name in values["recipes"] else 404
        return response

    async def post_preview(self, request: Request) -> Response:
        cell = self._access.require_monitor(request).cell
        edit = _EditRequest.model_validate_json(await request.body()).to_edit()
        async with self._lock:
            return JSONResponse(await run_in_threadpool(_create_preview, cell, edit))

    async def post_save(self, request: Request) -> Response:
        cell = self._access.require_monitor(request).cell
        body = _EditRequest.model_validate_json(await request.body())
        async with self._lock:
            by = self._access.require_role(request, Role.QUALITY_ENGINEER).name
            record = await run_in_threadpool(
                save_recipe, _get_cell_path(cell), body.to_edit(), by=by, reason=body.reason
            )
        log.info("%r: saved the recipe %s: %s", by, record.recipe, record.changes)
        return JSONResponse({"name": record.recipe})


def _get_cell_path(cell: Cell) -> Path:
    if not cell.source:
        raise BurnishError("this cell has no cell file", ReasonCode.INVALID_STATE)
    return cell.source.path


def _read_page_values(cell: Cell, name: str | None) -> dict[str, Any]:
    """Return the variables of the page of the recipe `name`, or of the list if it is None."""
    recipes, revision = cell.recipes, None
    read_only_cause = "The cell file is missing or invalid, so these are the last valid limits."
    with suppress(BurnishError):
        file = CellFile(_get_cell_path(cell))
        recipes = file.cell.recipes
        revision = file.get_revision(name) if name and name in recipes else None
        read_only_cause = "" if file.is_writable else "The cell file is read-only for the console."
    history = [entry for entry in read_recipe_history(cell) if name in (None, entry.recipe)]
    recipe = recipes.get(name or "")
    return {
        "name": name,
        "recipes": recipes,
        "limit_fields": {key: list_limit_fields(value) for key, value in recipes.items()},
        "revision": revision,
        "other_settings": _list_other_settings(recipe) if recipe else [],
        "read_only_cause": read_only_cause,
        "history": [_describe_entry(entry, recipes) for entry in history[:MAX_HISTORY_ROWS]],
        "omitted_count": max(len(history) - MAX_HISTORY_ROWS, 0),
    }


def _list_other_settings(recipe: Recipe) -> list[tuple[Label, Any]]:
    """Return the settings that are not limits. A path is reduced to its file name."""
    settings = recipe.model_dump(exclude_none=True, exclude={"kind"})
    if views := settings.get("views"):
        settings["views"] = [*views]
    limit_keys = {field.key for field in list_limit_fields(recipe)}
    return [
        (parse_label(key), value.name if isinstance(value, Path) else to_jsonable_python(value))
        for key, value in flatten_mapping(settings).items()
        if key not in limit_keys
    ]


def _describe_entry(entry: RecipeHistoryEntry, recipes: Mapping[str, Recipe]) -> dict[str, Any]:
    recipe = recipes.get(entry.recipe)
    fields = {field.key: field for field in list_limit_fields(recipe)} if recipe else {}
    changes = [
        (fields.get(key) or LimitField((key,), *parse_label(key)), change["old"], change["new"])
        for change in entry.changes
        for key in [change["key"]]
    ]
    # Every recipe has a kind, so its appearance or removal is that of the recipe.
    kind = next((change for change in entry.changes if change["key"] == "kind"), None)
    event = kind and ("Removed" if not kind["new"] else "Added" if not kind["old"] else None)
    if event:
        changes = [change for change in changes if change[0].key in fields]
    return vars(entry) | {"changes": changes, "event": event}


def _create_preview(cell: Cell, edit: RecipeEdit) -> dict[str, Any]:
    draft = CellFile(_get_cell_path(cell)).create_draft(edit)
    parts = preview_limits(draft.cell, edit.name, draft.old, draft.new)
    changes = [(field, field.get_value(draft.old), new) for field, new in draft.changes.items()]
    html = templates.render_page(
        "recipe_preview",
        cell=cell,
        kind=draft.new.kind,
        changes=changes,
        parts=sorted(parts, key=lambda part: not part.is_changed),
        current_counts=Counter(part.current for part in parts),
        proposed_counts=Counter(part.proposed for part in parts),
    )
    return {"html": html, "change_count": len(changes)}
