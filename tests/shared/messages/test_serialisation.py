"""Property tests of every message type: round trips, and one-line errors for invalid input."""

import json
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from burnish.config.cell import read_cell
from burnish.errors import BurnishError, to_single_line
from burnish.messages.base import Result, Stop
from burnish.messages.records import (
    MAX_BATCH_RESULTS,
    MAX_GAP_LENGTH,
    AnyResult,
    AnyResultBatch,
    Gap,
    Refusal,
    format_input_id,
)
from burnish.messages.registry import MESSAGE_TYPES
from burnish.runtime.bus import MAX_MESSAGE_BYTES, Packet
from burnish.runtime.client import pack_message, unpack_message
from burnish.storage.influx import InfluxClient
from burnish.storage.journal import Journal
from tools.testbed.cells import write_cell

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12)
JSON = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)
seeded = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def build_strategy(schema, definitions):
    """Return a strategy for JSON that usually conforms to `schema`."""
    if "$ref" in schema:
        return build_strategy(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if options := schema.get("anyOf"):
        return st.one_of([build_strategy(option, definitions) for option in options])
    if values := schema.get("enum"):
        return st.sampled_from(values)
    if item_schemas := schema.get("prefixItems"):
        return st.tuples(
            *(build_strategy(item_schema, definitions) for item_schema in item_schemas)
        )
    if fields := schema.get("properties"):
        strategies = {name: build_strategy(field, definitions) for name, field in fields.items()}
        required_names = {*schema.get("required", ()), "id", "deadline"} & strategies.keys()
        return st.fixed_dictionaries(
            {name: strategies.pop(name) for name in sorted(required_names)}, optional=strategies
        )
    match schema.get("type"):
        case "string" if schema.get("format") == "date-time":
            return st.datetimes().map(lambda time: f"{time.isoformat()}+02:00")
        case "string" if "pattern" in schema:
            return st.sampled_from(["plain", "ipc://plain"])
        case "string":
            return st.text(min_size=1, max_size=12)
        case "integer":
            return st.integers(0, 99)
        case "number":
            return st.floats(allow_nan=False, allow_infinity=False)
        case "array":
            return st.lists(
                build_strategy(schema.get("items", {}), definitions), min_size=1, max_size=2
            )
        case type_name:
            return {"boolean": st.booleans(), "object": st.just({})}.get(type_name, st.none())


def try_unpack(message_type, fields):
    """Return the message, or None if it is rejected as malformed."""
    try:
        return unpack_message(Packet(message_type.topic, json.dumps(fields).encode()), message_type)
    except BurnishError as error:
        assert str(error).startswith(f"malformed message on {message_type.topic}: ")
        assert "internal error" not in str(error)
        return None


@pytest.mark.parametrize(
    "message_type", MESSAGE_TYPES, ids=lambda message_type: message_type.__name__
)
@pytest.mark.accuracy
def test_round_trip_and_corrupted_field(message_type):
    schema = message_type.model_json_schema()
    names = st.sampled_from(sorted(schema["properties"]))

    @settings(seeded, max_examples=10)
    @given(build_strategy(schema, schema.get("$defs", {})), names, JSON)
    def check_round_trip(fields, name, invalid_value):
        if message := try_unpack(message_type, fields):
            assert unpack_message(pack_message(message), message_type) == message
        if corrupted := try_unpack(message_type, {**fields, name: invalid_value}):
            assert pack_message(
                unpack_message(pack_message(corrupted), message_type)
            ) == pack_message(corrupted)

    check_round_trip()


@seeded
@given(st.binary() | JSON.map(lambda value: json.dumps(value).encode()))
def test_any_payload_is_a_stop(payload):
    assert isinstance(unpack_message(Packet(Stop.topic, payload), Stop), Stop)


def test_oversized_stop_is_accepted():
    assert isinstance(
        unpack_message(Packet(Stop.topic, b" " * (MAX_MESSAGE_BYTES + 1)), Stop), Stop
    )


@seeded
@given(st.text(st.characters(exclude_categories=())))
def test_any_text_is_a_valid_refusal_reason(text):
    refusal = Refusal(refused=to_single_line(text), service="any")
    assert len(unpack_message(pack_message(refusal), Refusal).refused.splitlines()) <= 1


@pytest.mark.accuracy
@settings(seeded, max_examples=50)
@given(st.data())
def test_input_is_settled_once_in_any_order(tmp_path_factory, data):
    numbers = st.integers(1, 8)
    ids = numbers.map(lambda number: format_input_id("s", number))
    outcomes = st.one_of(
        ids.map(lambda id: Result(input_id=id)),
        ids.map(lambda id: Refusal(input_id=id, refused="no", service="any")),
        st.builds(
            lambda a, b: Gap(stream="s", first=min(a, b), last=max(a, b), reason=""), *[numbers] * 2
        ),
    )
    results = data.draw(st.lists(outcomes, max_size=12))
    with Journal(tmp_path_factory.mktemp("journal"), writable=True) as journal:
        journal.database.execute("PRAGMA synchronous = OFF")
        new = journal.commit(results)
        assert journal.commit(results) == []
    named = {
        id for r in results for id in (r.list_input_ids() if r.kind == "gap" else [r.input_id])
    }
    assert sum(result.count if result.kind == "gap" else 1 for result in new) == len(named)


def test_special_characters_round_trip_through_influxdb(tmp_path, influxd):
    influx = InfluxClient(read_cell(write_cell(tmp_path, 'name = "a"', influxd)))
    influx.run_query("CREATE DATABASE burnish")
    special_text = st.text(st.sampled_from("\\\", =\n\r#'µ1i\0"), min_size=1, max_size=8)
    parts, points = [], []

    @seeded
    @given(special_text, special_text, special_text)
    def add_point(part, recipe, key):
        parts.append(part)
        fields = {"part": part, "recipe": recipe, "values": {key: 1}}
        points.append(influx.format_point("reading", fields, len(parts)))

    add_point()
    assert influx.write_points(points) == {}
    stored = [row["part"] for row in influx.run_query("SELECT part FROM reading")]
    assert stored == ["".join(max(letter, " ") for letter in part) for part in parts]


@pytest.mark.accuracy
@pytest.mark.parametrize(
    ("message_type", "payload", "cause"),
    [
        (AnyResult, b" " * (MAX_MESSAGE_BYTES + 1), "exceeds the limit"),
        (AnyResult, b"[" * 1_000_000, "recursion limit"),
        (AnyResult, b'{"index": %s}' % (b"9" * 1_000_000), "out of range"),
        (
            AnyResultBatch,
            b'{"results": [%s{}]}' % (b"{}," * 600_000),
            f"at most {MAX_BATCH_RESULTS}",
        ),
        (AnyResultBatch, b'{"results": [%s0]}' % (b"0," * 900_000), "results"),
        (Gap, b'{"stream": "s", "first": 0, "last": %d, "reason": ""}' % MAX_GAP_LENGTH, "at most"),
    ],
    ids=["bytes", "depth", "digits", "results", "faults", "gap"],
)
def test_oversized_payload_is_refused_in_bounded_memory(message_type, payload, cause):
    tracemalloc.start()
    try:
        with pytest.raises(BurnishError, match=cause) as refusal:
            unpack_message(Packet(message_type.topic, payload), message_type)
        peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
    assert len(str(refusal.value)) < 500 and peak_mb < 100
