"""The broker's access control list: the topics on which each login may publish.

Every login may subscribe to all the topics of its own cell.
"""

from collections.abc import Iterator
from functools import cache
from typing import get_args, get_type_hints

from paho.mqtt.client import topic_matches_sub

from burnish.messages.base import Message
from burnish_services.catalog import SERVICES, load_service_class
from burnish_services.cell_types import CELL_TYPES

# `operator` is the `burnish` command. `line` is for the plant's own programs, such as an MES.
ROLES = (*SERVICES, "operator", "line")

_COMMON_TOPICS = ("stop", "command/disarm", "request/#")
_MOTION_TOPICS = ("command/gantry/dark/+", "command/gantry/end", "command/laser/guide")
_START_TOPICS = ("command/job/+", "command/capture")
_OPERATOR_TOPICS = (
    *(*_START_TOPICS, *_MOTION_TOPICS, "command/arm", "command/reset/+"),
    *("result/gauge", "result/withdrawal", "result/rework", "result/override"),
)

# MQTT topic filters, which each cell type's manifest extends. A result's type comes from its
# topic, so these also determine which login can record which result.
_TOPIC_FILTERS: dict[str, tuple[str, ...]] = {
    "recorder": ("recorded", "reply", "reply/part", "state/part", "state/drift"),
    "simulator": ("reply", "reply/render"),
    "laser-control": ("reply", "reply/stop", "state/laser", "result/machine"),
    "gantry-motion": ("reply", "reply/stop", "reply/gantry", "state/gantry", "result/machine"),
    "camera-capture": (
        *("reply", "reply/capture", "reply/reference", "frame/+", "simulator/render"),
        *("result/refusal", "result/gap"),
    ),
    "job-runner": (
        *("reply", "reply/stop", "reply/job", "reply/outcome", "state/job"),
        *("command/capture", *_MOTION_TOPICS),
        *("command/gantry/lit", "command/laser/emission/+"),
        *("result/start", "result/part", "result/refusal", "result/station"),
    ),
    "plc-gateway": ("command/job/start",),
    "console": (*_OPERATOR_TOPICS, "result/study"),
    "operator": _OPERATOR_TOPICS,
    "line": _START_TOPICS,
}


@cache
def get_topic_filters(role: str) -> tuple[str, ...]:
    """Return the filters, relative to the cell's root topic, on which `role` may publish.

    A service that is listed neither here nor in a manifest gets the topics that its handlers are
    annotated to yield.
    """
    tables = [_TOPIC_FILTERS, *(manifest.topic_filters for manifest in CELL_TYPES.values())]
    filters = [topic_filter for table in tables for topic_filter in table.get(role, ())]
    filters = filters or ["result/refusal", "reply", *_list_yielded_topics(role)]
    status_filters = [f"status/{role}/+"] if role in SERVICES else []
    return tuple(dict.fromkeys([*_COMMON_TOPICS, *status_filters, *filters]))


def can_publish(role: str, topic: str) -> bool:
    """Return whether the broker accepts `topic`, relative to the cell's root, from `role`."""
    return any(topic_matches_sub(pattern, topic) for pattern in get_topic_filters(role))


def _list_yielded_topics(service_name: str) -> list[str]:
    methods = filter(callable, vars(load_service_class(service_name)).values())
    annotations = (get_type_hints(method).get("return") for method in methods)
    return sorted({topic for annotation in annotations for topic in _iterate_topics(annotation)})


def _iterate_topics(annotation: object) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, Message):
        yield from filter(None, [getattr(annotation, "topic", None)])
    for argument in get_args(annotation):
        yield from _iterate_topics(argument)
