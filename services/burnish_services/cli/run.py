"""`burnish run SERVICE CELL`."""

import argparse
import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from burnish.config.cell import Cell
from burnish.messages.status import Status
from burnish.runtime.full_disk import is_disk_full, wait_for_space
from burnish.runtime.health import HANDLER_TIMEOUT_S
from burnish.runtime.host import ServiceHost
from burnish.runtime.locks import lock_directory
from burnish.runtime.mqtt_bus import MqttBus
from burnish.runtime.replica_id import claim_replica_id
from burnish.runtime.service import Service
from burnish_services.catalog import SERVICES, load_service_class, read_runnable_cell
from burnish_services.cli.process import add_log_file, initialise_process
from burnish_services.deployment.factory import create_service


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run_service)
    parser.add_argument("service", choices=SERVICES, metavar="SERVICE", help=", ".join(SERVICES))
    parser.add_argument("cell", metavar="CELL", help="the cell file")
    parser.add_argument(
        "--health-file", type=Path, metavar="FILE", help="touch FILE at each heartbeat while online"
    )
    parser.add_argument("--supervised", action="store_true", help="stop when standard input closes")


def run_service(arguments: argparse.Namespace) -> None:
    stop_event = initialise_process()
    cell = read_runnable_cell(arguments.cell)
    add_log_file(cell.state, arguments.service)

    @contextmanager
    def open_service(cell: Cell) -> Iterator[Service]:
        service = create_service(arguments.service, cell, MqttBus(cell, arguments.service))
        with ExitStack() as locks:
            if not service.replicated:
                conflict_message = f"{service.name} already runs on {cell.state}, and only one may"
                descriptor = lock_directory(cell.state / "claims" / service.name, conflict_message)
                locks.callback(os.close, descriptor)
            yield service

    def touch_health_file() -> None:
        if arguments.health_file:
            arguments.health_file.touch()

    def on_heartbeat(status: Status) -> None:
        if status.state == "online" and status.busy_s < HANDLER_TIMEOUT_S:
            touch_health_file()

    def stop_with_supervisor() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop_event.set()

    if arguments.supervised:
        threading.Thread(target=stop_with_supervisor, daemon=True).start()
    with claim_replica_id(cell.state, arguments.service) as replica_id:
        host = ServiceHost(open_service, on_heartbeat, replica_id)
        try:
            host.start(cell)
        except Exception:
            if not is_disk_full(cell):
                raise
            is_replicated = load_service_class(arguments.service).replicated
            instance = replica_id if is_replicated else "main"
            status = Status(service=arguments.service, instance=instance, state="starting")
            bus = MqttBus(cell, arguments.service)
            if wait_for_space(cell, status, bus, stop_event, touch_health_file):
                # A new process image releases whatever the failed start had opened.
                os.execv(sys.executable, sys.orig_argv)
        else:
            _serve_until_stopped(host, stop_event)


def _serve_until_stopped(host: ServiceHost, stop_event: threading.Event) -> None:
    try:
        gc.freeze()  # Full collections would otherwise traverse every module, and delay a frame.
        host.service.log.info("running in cell %s", host.service.cell.name)
        stop_event.wait()
    finally:
        host.stop()
