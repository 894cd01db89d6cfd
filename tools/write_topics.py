"""Generates docs/topics.md from the message types and the broker's ACL."""

import inspect
import re
from pathlib import Path
from typing import get_type_hints

from burnish.messages.base import Command, Message, Reply, Result, Traced
from burnish.messages.registry import MESSAGE_TYPES
from burnish.messages.status import Status
from burnish_services.catalog import SERVICES, load_service_class
from burnish_services.deployment.acl import ROLES, can_publish
from burnish_services.plc_gateway.codes import REASON_NUMBERS

PAGE_PATH = Path(__file__).parents[1] / "docs" / "topics.md"
INTRODUCTION = """\
# Topics

Generated from the message types by `tools/write_topics.py`.

Each topic is under `burnish/v1/<site>/<cell>/`, and carries one JSON object of at most 1.9 MB.
Times are ISO 8601 with a UTC offset, and units are part of the field names. A field marked `?` is
optional. A subscriber should ignore unknown fields.

| Every | Also has |
|---|---|
| message | `id`, `time`, and `cause`: the id of the message that triggered it |
| command | `deadline`. Its `id` is required. It is executed at most once, and refused if it is expired, is retained or has an unknown field |
| reply | `refused`: null, or the reason. Its `cause` is the command's id |
| frame, work or result | {traced} |
| result | {result} |

A result is stored in InfluxDB as the measurement named by its topic's last level. To start a part
from an MES, log in as `line` and publish on `command/job/start`:

    {{"id": "7f3a", "deadline": "2027-03-01T08:00:05Z", "recipe": "cleaned-steel", "part": "A-1042"}}

Give each start a new `id`. Its result is delivered at least once on `result/part`; deduplicate by `id`.
That is the verdict of one run: release a part by its status, from `state/part` or `request/part`.
[PLC and MES](plant.md) has a complete client.
"""
REASON_NUMBERS_HEADER = """
## Reason numbers

A PLC reads a result's `reason_code` as this number, in [register 113](plant.md#registers). A number
never changes, and 0 means no reason.

| Number | `reason_code` |
|---|---|
"""


def list_message_types() -> list[type[Message]]:
    modules = [inspect.getmodule(load_service_class(name)) for name in SERVICES]
    classes = [cls for module in modules for _, cls in inspect.getmembers(module, inspect.isclass)]
    message_types = {
        message_type
        for message_type in (*MESSAGE_TYPES, *classes)
        if issubclass(message_type, Message)
        and "topic" in vars(message_type)
        and not message_type.__name__.startswith("Any")
        and Status not in message_type.__bases__  # Those only pick out one service's heartbeat.
    }
    return sorted(message_types - {Result}, key=lambda message_type: message_type.topic)


def list_subscribers(message_type: type[Message]) -> list[str]:
    def is_subscribed(service: type) -> bool:
        methods = (getattr(service, name) for name in dir(service) if name.startswith("on_"))
        topics = (next(iter(get_type_hints(method).values())).topic for method in methods)
        return any(f"{message_type.topic}/".startswith(f"{topic}/") for topic in topics)

    return [name for name in SERVICES if is_subscribed(load_service_class(name))]


def format_fields(message_type: type[Message], *bases: type[Message]) -> str:
    inherited = {
        name for base in bases if issubclass(message_type, base) for name in base.model_fields
    }
    return ", ".join(
        f"`{name}{'' if field.is_required() else '?'}`"
        for name, field in message_type.model_fields.items()
        if name not in inherited
    )


def format_row(message_type: type[Message]) -> str:
    notes = [
        re.sub(r"\s+", " ", message_type.__doc__ or ""),
        "Retained." if message_type.retained else "",
    ]
    if issubclass(message_type, Command):
        roles = [role for role in ROLES if can_publish(role, message_type.topic)]
        notes.append(f"From: {'any login' if len(roles) == len(ROLES) else ', '.join(roles)}.")
    own_fields = format_fields(message_type, Message, Command, Reply, Traced, Result)
    cells = (
        f"`{message_type.topic}`",
        " ".join(filter(None, notes)),
        own_fields,
        ", ".join(list_subscribers(message_type)),
    )
    return f"| {' | '.join(cells)} |\n"


def render_page() -> str:
    common = {"traced": format_fields(Traced, Message), "result": format_fields(Result, Traced)}
    header = "\n| Topic | Meaning | Fields | Handled by |\n|---|---|---|---|\n"
    topics = header + "".join(map(format_row, list_message_types()))
    numbers = "".join(f"| {number} | `{code}` |\n" for code, number in REASON_NUMBERS.items())
    return INTRODUCTION.format(**common) + topics + REASON_NUMBERS_HEADER + numbers


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), "utf-8")
