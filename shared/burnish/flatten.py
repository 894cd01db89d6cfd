"""Flattening of nested dictionaries."""

from collections.abc import Mapping
from typing import Any


def flatten_mapping(mapping: Mapping[str, Any], separator: str = ".") -> dict[str, Any]:
    """Return the leaves of `mapping` in depth-first order, keyed by their joined key paths.

    Only dicts are expanded: a list is a leaf, and an empty dict has no entry.
    `{"a": {"b": 1}, "c": [2]}` becomes `{"a.b": 1, "c": [2]}`.
    """
    leaves: dict[str, Any] = {}
    for key, value in mapping.items():
        if isinstance(value, dict):
            for path, leaf in flatten_mapping(value, separator).items():
                leaves[f"{key}{separator}{path}"] = leaf
        else:
            leaves[key] = value
    return leaves
