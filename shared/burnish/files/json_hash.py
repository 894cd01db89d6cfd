"""A hash of JSON values. Calibrations store it, so it must not change between releases."""

import hashlib
import json


def hash_json(value: object) -> str:
    """Return 16 hex digits, which depend on neither whitespace nor key order."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
