"""A replica's id, which is reused after a restart so that its retained status is replaced."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from burnish.errors import BurnishError
from burnish.messages.base import generate_id
from burnish.runtime.locks import lock_directory


@contextmanager
def claim_replica_id(state_directory: Path, service: str) -> Iterator[str]:
    """Lock the first free id of `service`, or a new one. A read-only disk gives a temporary id.

    The ids are random, since replicas on other hosts have their own state directories.
    """
    directory, new_id = state_directory / "claims" / "replicas" / service, generate_id()[:8]
    with ExitStack() as locks:
        for path in [*sorted(directory.glob("[0-9a-f]" * 8)), directory / new_id]:
            with suppress(BurnishError, OSError):
                locks.callback(os.close, lock_directory(path, "the id is in use"))
                replica_id = path.name
                break
        else:
            replica_id = generate_id()[:8]
        yield replica_id
