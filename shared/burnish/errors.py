"""The user-facing exception, and formatting helpers for error messages."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import ValidationError

from burnish.reasons import Reason, ReasonCode
from burnish.redaction import redact_text, redact_url, redact_values

# Receives the text of a non-fatal warning.
WarningHandler = Callable[[str], object]


class BurnishError(Exception):
    """An error that a user can act on. Its message gives the location, cause and remedy.

    `code` is the machine-readable `ReasonCode`.
    """

    code = ReasonCode.INVALID_INPUT

    def __init__(self, message: object = "", code: ReasonCode | None = None) -> None:
        super().__init__(message)
        if code:
            self.code = code


class TransientError(BurnishError):
    """A service does not refuse an input for this error, since its producer resends it."""


def get_reason(error: Exception) -> Reason:
    """Return the reason code and the one-line message for any exception."""
    if isinstance(error, BurnishError):
        code = error.code
    elif isinstance(error, ValidationError):
        code = ReasonCode.INVALID_INPUT
    else:
        code = ReasonCode.STORAGE_FAULT if isinstance(error, OSError) else ReasonCode.INTERNAL_ERROR
    return Reason(code, to_single_line(format_error(error) or repr(error)))


def to_single_line(text: str) -> str:
    """Truncate `text` to 2,000 characters, and remove line breaks and lone surrogates."""
    return " ".join(text[:2000].splitlines()).encode(errors="replace").decode()


def format_error(error: Exception) -> str:
    """Return the user-facing message for any exception, including an unexpected one."""
    if isinstance(error, ValidationError):
        return format_validation_error(error)
    is_expected = isinstance(error, BurnishError | OSError)
    return redact_text(str(error) if is_expected else f"internal error in Burnish: {error!r}")


def format_validation_error(error: ValidationError) -> str:
    """Return one line that names each rejected key and its value."""
    messages = []
    for detail in error.errors(include_url=False):
        key = ".".join(str(component) for component in detail["loc"])
        reason = detail["msg"].removeprefix("Value error, ")
        if detail["type"] == "extra_forbidden":
            messages.append(f"{key} is not a known key")
        elif detail["type"] == "missing":
            messages.append(f"{key} is missing")
        elif key and not isinstance(detail["input"], dict | bytes):
            # Only 60 characters are shown, and redacting a whole oversized list takes seconds.
            value = detail["input"][:60] if isinstance(detail["input"], list) else detail["input"]
            value = redact_values(value)  # Before truncation can remove the `@`.
            if {"url", "source"} & set(detail["loc"]):  # The scheme may be missing.
                value = redact_url(str(value))
            messages.append(f"{key} is {value!r:.60}: {reason}")
        else:
            messages.append(f"{key}: {reason}" if key else reason)
    return "; ".join(messages)


def format_quoted(texts: Sequence[str], max_count: int = 12) -> str:
    """Join at most `max_count` user-supplied strings, each quoted and truncated."""
    joined = ", ".join(f'"{" ".join(text[:60].split())}"' for text in texts[:max_count])
    return joined + (" and more" if len(texts) > max_count else "")


def format_list(items: Sequence[str], separator: str = ", ", max_count: int = 20) -> str:
    """Join at most `max_count` items, followed by the number omitted."""
    overflow = [f"and {len(items) - max_count} more"] * (len(items) > max_count)
    return separator.join([*items[:max_count], *overflow])


def refuse_newer_format(path: Path, format_name: str, version: int, supported_version: int) -> None:
    """Raise `BurnishError` if the file's format `version` is above `supported_version`."""
    if version > supported_version:
        raise BurnishError(
            f"{path}: {format_name} format {version} is newer than the supported "
            f"format {supported_version}. Upgrade Burnish."
        )
