"""An InfluxDB client that uses the `/write` and `/query` endpoints common to 1.x, 2.x and 3."""

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any, get_args
from urllib.parse import unquote

from influxdb_client import InfluxDBClient
from influxdb_client.rest import ApiException
from urllib3.exceptions import HTTPError

from burnish.config.cell import Cell
from burnish.errors import BurnishError
from burnish.messages.parts import PartStatus
from burnish.redaction import redact_url
from burnish.storage.line_protocol import format_line
from burnish.verdict import Verdict

# Low cardinality, and never free text: part ids are fields.
TAGS = ("verdict", "recipe", "service", "instance", "quantity")
_EXCLUDED_FIELDS = {"time", "seen_at", "kind", "cause", "array", "detail", "site", "cell", *TAGS}
_BAD_CONTENT_STATUSES = (400, 413, 422)
# InfluxDB 3 rejects a query that is posted as plain text.
_CONTENT_TYPES = {"/write": "text/plain; charset=utf-8", "/query": "application/vnd.influxql"}


class InfluxClient:
    def __init__(self, cell: Cell) -> None:
        settings = cell.need("influxdb", cell.influxdb)
        self._tags = {"site": cell.site, "cell": cell.name}
        self._database = settings.database
        self._server_name = f"InfluxDB at {redact_url(settings.url)}"
        scheme, _, address = settings.url.partition("://")
        credentials, _, host = address.rpartition("@")
        self._client = InfluxDBClient(
            f"{scheme}://{host}",
            token=unquote(credentials) or cell.read_secret("influxdb"),
            timeout=4000,
            ssl_ca_cert=settings.ca_file and str(settings.ca_file),
        )

    def format_point(self, measurement: str, fields: Mapping[str, Any], stamp_ns: int) -> str:
        """Return one point in line protocol, with those of `fields` that are in `TAGS` as tags."""
        tags = {name: fields[name] for name in TAGS if fields.get(name)}
        values = {name: value for name, value in fields.items() if name not in _EXCLUDED_FIELDS}
        if "verdict" in tags:
            values["passed"] = int(tags["verdict"] == "pass")  # Its mean is the yield.
        if isinstance(limits := values.get("limits"), dict):
            values["limits"] = _convert_bounds(limits)
        return format_line(measurement, tags | self._tags, values, stamp_ns)

    def format_status(self, part: PartStatus, stamp_ns: int) -> str:
        """Return the part's one point, which replaces its previous one.

        The tags and the timestamp identify a point, and omitted fields keep their old values. So
        only the cell is a tag, and every field is written. Each status has a 0 or 1 field to sum.
        """
        names = {"part", "status", "lot", "decided_by", "by", "summary", "reason_code", "run"}
        texts = {name: text or "" for name, text in part.model_dump(include=names).items()}
        flags = {f"is_{status}": int(part.status == status) for status in get_args(Verdict)}
        fields = {**texts, **flags, "run_recipe": part.recipe or "", "run_count": part.run_count}
        return self.format_point("part_status", fields, stamp_ns)

    def write_points(self, lines: Sequence[str]) -> dict[int, str]:
        """Write `lines`, and return the reason for each rejected index. The rest are stored.

        Rejected lines are isolated by bisection. A server or connection fault raises.
        """
        if not self._try_write(lines):
            return {}
        if len(lines) > 1:
            half = len(lines) // 2
            second_half = self.write_points(lines[half:])
            return self.write_points(lines[:half]) | {
                half + index: rejection for index, rejection in second_half.items()
            }
        # A point is invalid only if the server accepts a probe point, then rejects it again.
        if reason := self._try_write([self.format_point("probe", {"sound": True}, time.time_ns())]):
            raise BurnishError(f"{self._server_name} rejects every point: {reason}")
        return {0: reason} if (reason := self._try_write(lines)) else {}

    def prepare_database(self) -> None:
        """Write a probe point, which creates a missing database. Raises if writes fail."""
        probe = [self.format_point("probe", {"sound": True}, time.time_ns())]
        try:
            self.write_points(probe)
        except BurnishError:  # InfluxDB 1.x accepts only the write after the creation.
            self.write_points(probe)

    def run_query(self, influxql: str) -> list[dict[str, Any]]:
        """Return the rows of one InfluxQL statement, each with its series' tags."""
        try:
            (response,) = json.loads(self._post_request("/query", {"q": influxql}, None, 200))[
                "results"
            ]
        except ApiException as error:
            raise BurnishError(
                f"{self._server_name} returned HTTP {error.status}: {_get_error_text(error)}"
            ) from error
        if "error" in response:
            raise BurnishError(f"{self._server_name}: {response['error']}")
        return [
            {**series.get("tags", {}), **dict(zip(series["columns"], values, strict=True))}
            for series in response.get("series", ())
            for values in series.get("values", ())
        ]

    def close(self) -> None:
        self._client.close()

    def _try_write(self, lines: Sequence[str]) -> str | None:
        """Return the reason if InfluxDB rejects the content, or None. Other failures raise."""
        try:
            self._post_request("/write", {"precision": "ns"}, "\n".join(lines).encode(), 204)
        except ApiException as error:
            reason = _get_error_text(error)
            if error.status == 404 and "database not found" in reason:
                name = self._database.replace("\\", "\\\\").replace('"', '\\"')
                self.run_query(f'CREATE DATABASE "{name}"')
                raise BurnishError(
                    f"{self._server_name}: database {self._database!r} was missing and has been "
                    "created; retrying the write"
                ) from error
            if error.status not in _BAD_CONTENT_STATUSES:
                raise BurnishError(
                    f"{self._server_name} returned HTTP {error.status}: {reason}"
                ) from error
            return reason or f"status {error.status}"
        return None

    def _post_request(
        self, path: str, parameters: dict[str, str], body: bytes | None, expected_status: int
    ) -> bytes:
        try:
            response = self._client.api_client.call_api(
                path,
                "POST",
                query_params=[("db", self._database), *parameters.items()],
                header_params={"Content-Type": _CONTENT_TYPES[path]},
                body=body or b"",
                _return_http_data_only=True,
                _preload_content=False,
            )
            content = bytes(response.data)
        except HTTPError as error:
            raise BurnishError(f"{self._server_name} is unreachable") from error
        if (
            response.status != expected_status
        ):  # Such as a proxy's login page, which stores nothing.
            raise BurnishError(
                f"{self._server_name} returned HTTP {response.status}, "
                f"expected {expected_status}. Check the URL and any proxy."
            )
        return content


def _get_error_text(error: ApiException) -> str:
    body = error.body.decode(errors="replace") if isinstance(error.body, bytes) else error.body
    return " ".join(str(body or error.reason).split())[:300]


def _convert_bounds(limits: Mapping[str, Any]) -> dict[str, Any]:
    """A list in `limits` is a (min, max) pair."""
    return {
        name: dict(zip(("min", "max"), value, strict=False)) if isinstance(value, list) else value
        for name, value in limits.items()
    }
