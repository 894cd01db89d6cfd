"""Removes credentials from URLs, before they reach a message, a log or a report."""

import re
from typing import Any

# Parameters follow a `?`, or on some cameras are in the path: `/user=admin&password=...`.
_PARAMETERS = r"(?:\?|(?<=[^/]/)[^/?=]*=)"
# An `@` after their apparent start may end the user info or be in a value, so everything goes.
_CREDENTIALS = re.compile(rf"^(\w+://)?(?:.*{_PARAMETERS}.*@.*|.*@)|{_PARAMETERS}.*", re.DOTALL)
_URL_IN_TEXT = re.compile(r"""\w+://[^\s"']*""")


def redact_url(url: str) -> str:
    """Return `url` without its user info and parameters, even if they hold unescaped characters."""
    return _CREDENTIALS.sub(r"\1", url)


def redact_text(text: str) -> str:
    """Redact every URL in `text`, such as a library's exception."""
    return _URL_IN_TEXT.sub(lambda match: redact_url(match[0]), text)


def redact_values(value: Any) -> Any:
    """Return a copy of JSON data in which every string that contains a URL is redacted."""
    if isinstance(value, dict):
        return {key: redact_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_values(item) for item in value]
    return redact_url(value) if isinstance(value, str) and "://" in value else value


def has_credentials(text: str) -> bool:
    """Return whether any line of `text` has a URL that may contain a password or token."""
    return bool(re.search(r"://.*[@?=]", text))
