"""Parses the part, lot, recipe and view from a file name, by a pattern."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from burnish.errors import to_single_line
from burnish.files.paths import is_image
from burnish.reasons import Reason, ReasonCode
from burnish.subject import Subject

PLACEHOLDERS = ("{part}", "{lot}", "{recipe}", "{view}")
_MAX_FIELD_LENGTH = 200
_MAX_WILDCARD_COUNT = 4

# The views that a camera can take, by recipe.
type RecipeViews = Mapping[str, Collection[str]]


class ParsedName(NamedTuple):
    """The fields of a file name. With `refusal`, `subject` has only the unambiguous ones."""

    subject: Subject
    refusal: Reason | None = None


class NamePattern:
    """`*` matches any text. The rest is literal, in any case. Raises `ValueError` if invalid."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        tokens = re.split(r"(\{[^{}]*\}|\*)", pattern)
        self._literals, self._fields = tokens[::2], tokens[1::2]
        for field in self._fields:
            if field not in (*PLACEHOLDERS, "*"):
                raise ValueError(f"unknown placeholder {field}; use {', '.join(PLACEHOLDERS)} or *")
            if self._fields.count(field) > (_MAX_WILDCARD_COUNT if field == "*" else 1):
                raise ValueError(f"{field} occurs too often")
        if "{part}" not in self._fields:
            raise ValueError("expected a {part} placeholder, as in '{part}_{view}.png'")
        if re.search(r"[{}/\\]", "".join(self._literals)):
            raise ValueError("expected a file name without a directory or an unpaired brace")
        if "" in self._literals[1:-1]:
            raise ValueError("expected a separator, such as _, between two placeholders")
        if pattern.startswith(".") or not (is_image(pattern) or pattern.endswith(".*")):
            raise ValueError("expected a visible file with an image extension, such as .png or .*")

    @property
    def has_view(self) -> bool:
        return "{view}" in self._fields

    def parse_name(self, name: str, recipes: RecipeViews | None, recipe: str | None) -> ParsedName:
        """Return the fields of `name`, checked against `recipes` if those are given.

        `recipe` applies if the pattern has no `{recipe}`. A name that can be split in two ways is
        refused, since it could belong to either part.
        """
        splits = self._split_name(name, {}) if to_single_line(name) == name else []
        if not splits:
            message = f"The file name {name!r} does not match the pattern {self._pattern!r}."
            return ParsedName(Subject(), Reason(ReasonCode.UNIDENTIFIED_PART, message))
        if recipes is not None and ("{recipe}" in self._fields or recipe in recipes):
            valid = [
                fields
                for candidate, views in recipes.items()
                if "{recipe}" in self._fields or candidate == recipe
                for fields in self._split_name(name, {"{recipe}": [candidate], "{view}": views})
            ]
            if not valid:
                return _refuse_unknown(name, splits, recipes, recipe)
            splits = valid
        if any(fields != splits[0] for fields in splits):
            message = (
                f"The file name {name!r} matches the pattern {self._pattern!r} in several ways. "
                "Use a separator that the fields do not contain."
            )
            return ParsedName(Subject(), Reason(ReasonCode.UNIDENTIFIED_PART, message))
        return ParsedName(Subject.model_validate(splits[0]))

    def _split_name(
        self, name: str, choices: Mapping[str, Collection[str]]
    ) -> list[dict[str, str]]:
        """Return the greedy and the lazy match, which are equal if there is only one."""
        matches = []
        for suffix in ("", "?"):
            groups = [_create_group(field, choices.get(field), suffix) for field in self._fields]
            if self._pattern.endswith(".*"):
                groups[-1] = "[^.]+"
            expression = "".join(
                f"(?i:{re.escape(literal)}){group}"
                for literal, group in zip(self._literals, [*groups, ""], strict=True)
            )
            matches.append(re.fullmatch(expression, name))
        return [match.groupdict() for match in matches if match]


def _create_group(field: str, choices: Collection[str] | None, lazy_suffix: str) -> str:
    if field == "*":
        return f".*{lazy_suffix}"
    if choices is None:
        expression = f".{{1,{_MAX_FIELD_LENGTH}}}{lazy_suffix}"
    else:
        ordered = sorted(choices, key=len, reverse=not lazy_suffix)
        expression = "|".join(map(re.escape, ordered)) or "(?!)"
    return f"(?P<{field[1:-1]}>{expression})"


def _refuse_unknown(
    name: str, splits: list[dict[str, str]], recipes: RecipeViews, default_recipe: str | None
) -> ParsedName:
    fields = splits[0]
    recipe = fields.get("recipe", default_recipe)
    if recipe is None or recipe not in recipes:
        code, known = ReasonCode.UNKNOWN_RECIPE, ", ".join(recipes) or "none"
        message = f"Unknown recipe {recipe!r} in the file name {name!r}. Recipes: {known}."
    else:
        code, known = ReasonCode.INVALID_INPUT, ", ".join(recipes[recipe]) or "none"
        message = (
            f"Unknown view {fields.get('view')!r} in the file name {name!r}. "
            f"This camera's views of the recipe {recipe}: {known}."
        )
    return ParsedName(Subject(part=fields["part"], lot=fields.get("lot")), Reason(code, message))
