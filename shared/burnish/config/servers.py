"""The `[broker]`, `[influxdb]`, `[arrays]` and `[recorder]` sections of the cell file."""

import tempfile
from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from burnish.settings import CellPath, ConfigModel


class BrokerSettings(ConfigModel):
    """The connection to the MQTT broker."""

    host: str = "127.0.0.1"
    """Host of an MQTT 5 broker. In Mosquitto, set `set_tcp_nodelay true`, or each hop can take
    40 ms."""
    port: int = Field(1883, ge=1, le=65535)
    """The broker's TCP port."""
    prefix: str = Field("burnish/v1", pattern=r"^[\w.-]+(/[\w.-]+)*$")
    """The first levels of every topic."""
    anonymous: bool = False
    """Connect without a login if the password file is missing."""
    tls: bool = False
    """Connect over TLS."""
    ca_file: CellPath | None = None
    """The certificate authority to trust for TLS, in place of the system's."""


class InfluxSettings(ConfigModel):
    """The InfluxDB server to which the recorder forwards results."""

    url: str = Field("http://127.0.0.1:8086", pattern="^https?://")
    """The server's URL. The token is the secret `influxdb`; for InfluxDB 1.x, that file holds
    `user:password`. Credentials in the URL take its place, and are never logged."""
    database: str = "burnish"
    """The database or bucket. A missing 1.x database is created."""
    ca_file: CellPath | None = None
    """The certificate authority to trust for HTTPS, in place of the system's."""


class ArraySettings(ConfigModel):
    """The transfer of images and profiles between services, which bypasses the broker."""

    sockets: CellPath = Field(default_factory=lambda: Path(tempfile.gettempdir()))
    """Directory of the local sockets; by default, the system's temporary directory. Its path may
    have at most 70 characters."""
    listen: str | None = Field(None, pattern=r"^tcp://.+:\d+$")
    """An address, `tcp://HOST:PORT`, on which to serve arrays to other hosts as well, encrypted
    with CURVE."""
    advertise: str | None = Field(None, pattern=r"^tcp://.+:\d+$")
    """The address at which other hosts reach `listen`, if it differs."""
    hold_mb: PositiveFloat = 256
    """Memory for the images of a camera that await their results, in MB. Beyond it, live frames
    are dropped and counted in a gap."""
    in_flight: PositiveInt = 16
    """Maximum number of inputs announced at once. Allow two for each replica."""
    resend_s: PositiveFloat = 2
    """Time after which an input with no recorded result is announced again, in seconds."""


class RecorderSettings(ConfigModel):
    """The archiving and retention of results and images, and scheduled backups."""

    keep_images: Literal["sampled", "all", "not-passed", "none"] = "sampled"
    """Which images to store, as uncompressed TIFF files. `sampled` stores those of parts that did
    not pass or were gauged, and of the rest as many as `image_budget_gb` allows. `all` and
    `not-passed` have no write budget."""
    image_budget_gb: PositiveFloat = 50
    """With `sampled`, the volume of images to write in 24 hours, in GB. Only the images of parts
    that did not pass or were gauged can exceed it."""
    image_quota_mb: PositiveFloat = 5000
    """Disk quota for images, in MB. Beyond it, or with under 500 MB free, the oldest images are
    deleted, those of passed parts first. With `sampled`, the images of parts that did not pass
    are outside the quota."""
    journal_mb: float = Field(500, ge=1)
    """Size of the live journal above which its oldest results are archived, in MB."""
    archive_after_days: PositiveFloat = 30
    """Age at which results are archived, in days."""
    retention_days: float | None = Field(None, ge=1)
    """Age at which archived results and stored images are deleted, in days. By default, results
    are never deleted. Failed parts' statuses and gauged parts' images are always kept."""
    backup_directory: CellPath | None = None
    """An existing directory, preferably on another disk, for scheduled backups. By default, none
    are made."""
    backup_hours: float = Field(24, ge=0.1)
    """Interval between scheduled backups, in hours."""
    backup_labels: tuple[CellPath, ...] = ()
    """Label tables to back up with their images, besides those of the cell's models."""
    backup_count: PositiveInt = 7
    """Number of scheduled backups to keep. An older one is deleted once a new one is verified."""
