"""Process set-up for the long-running commands."""

import gc
import logging
import os
import signal
import threading
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import override

from burnish import reuse_large_buffers
from burnish.redaction import redact_text

LOG_FILE_BYTES = 500_000


class _RedactingFormatter(logging.Formatter):
    @override
    def format(self, record: logging.LogRecord) -> str:
        return redact_text(super().format(record))


def initialise_process() -> threading.Event:
    """Configure logging, and return an event that SIGINT or SIGTERM sets."""
    gc.set_threshold(700)  # Undo `main`'s high threshold, which suits only short commands.
    reuse_large_buffers()
    level = logging.DEBUG if os.environ.get("BURNISH_DEBUG") else logging.INFO
    logging.basicConfig(level=level, handlers=[_configure_handler(logging.StreamHandler())])
    stop_event = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_event.set())
    return stop_event


def add_log_file(state_directory: Path, name: str) -> None:
    """Also log to `logs/NAME.log` for the support bundle, unless the disk is full or read-only."""
    logging.raiseExceptions = False
    with suppress(OSError):
        (directory := state_directory / "logs").mkdir(parents=True, exist_ok=True)
        handler = RotatingFileHandler(directory / f"{name}.log", "a", LOG_FILE_BYTES, 1, "utf-8")
        logging.root.addHandler(_configure_handler(handler))


def _configure_handler(handler: logging.Handler) -> logging.Handler:
    handler.setFormatter(_RedactingFormatter("%(asctime)s %(name)s: %(message)s", "%F %T"))
    handler.addFilter(lambda record: not record.name.startswith(("numba", "PIL", "matplotlib")))
    return handler
