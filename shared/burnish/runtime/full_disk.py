"""Reports a full disk for a service that cannot start on one."""

import errno
import logging
import tempfile
import threading
from collections.abc import Callable

from burnish.config.cell import Cell
from burnish.messages.base import generate_id, get_utc_now
from burnish.messages.status import HEARTBEAT_S, Status
from burnish.runtime.bus import Bus
from burnish.runtime.client import pack_message

_PROBE_BYTES = 1_000_000


def is_disk_full(cell: Cell) -> bool:
    """Test by writing, since a quota or a lack of inodes does not show in the free space."""
    directory = next(path for path in (cell.state, *cell.state.parents) if path.exists())
    try:
        with tempfile.TemporaryFile(dir=directory) as file:
            file.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return False


def wait_for_space(
    cell: Cell,
    status: Status,
    bus: Bus,
    stop_event: threading.Event,
    on_heartbeat: Callable[[], object],
) -> bool:
    """Publish `status` with the problem until the disk has space. Return False if stopped first."""
    problem = f"the disk of {cell.state} is full. Free some space, and the service will start."
    logging.getLogger(status.service).error("%s", problem)
    bus.connect(pack_message(status.model_copy(update={"state": "offline"})))
    bus.get_connection_error(timeout_s=2)
    while True:
        fields = {"id": generate_id(), "time": get_utc_now(), "problem": problem}
        bus.publish(pack_message(status.model_copy(update=fields)))
        on_heartbeat()
        if stop_event.wait(HEARTBEAT_S) or not is_disk_full(cell):
            bus.publish(pack_message(status.model_copy(update={"state": "stopped"})))
            bus.close()
            return not stop_event.is_set()
