"""The Modbus TCP server, which exposes a `Handshake` as holding registers on its own thread."""

import asyncio
import ipaddress
import logging
import socket
import threading
from collections.abc import Coroutine
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.pdu import ModbusPdu, PDUexception
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from burnish.config.modbus import ModbusSettings
from burnish.errors import BurnishError
from burnish_services.plc_gateway.handshake import Handshake
from burnish_services.plc_gateway.registers import REGISTER_COUNT, WRITABLE_COUNT

# Read holding registers, write one, write several, mask write, and read/write several.
_FUNCTION_CODES = frozenset({3, 6, 16, 22, 23})
# Closes the connections that a PLC abandons at a power cut, which would exhaust the limit.
_IDLE_TIMEOUT_S = 600

log = logging.getLogger("plc-gateway")


def check_address(settings: ModbusSettings) -> None:
    """Raise `BurnishError` with the operating system's cause unless the address can be bound."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        raise BurnishError(
            f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. "
            "Correct modbus.host or modbus.port."
        ) from error


class ModbusServer:
    """Listens from construction until `close`."""

    def __init__(self, settings: ModbusSettings, handshake: Handshake) -> None:
        check_address(settings)  # pymodbus does not report why it cannot listen.
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # It logs every malformed frame.
        self._handshake = handshake
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="modbus", daemon=True)
        self._thread.start()
        self._listener = self._run_coroutine(self._start_listener(settings))

    def count_connections(self) -> int:
        return len(self._listener.active_connections)

    def close(self) -> None:
        self._run_coroutine(self._listener.shutdown())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run_coroutine[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start_listener(self, settings: ModbusSettings) -> _Listener:
        block = SimData(0, count=REGISTER_COUNT, datatype=DataType.REGISTERS)
        device = SimDevice(0, simdata=[block], action=self._handle_access)  # Any unit id.
        listener = _Listener(device, settings)
        await listener.serve_forever(background=True)
        return listener

    async def _handle_access(
        self,
        function_code: int,
        block_start: int,
        address: int,
        count: int,
        registers: list[int],
        values: list[int] | list[bool] | None,
    ) -> ExcCodes | None:
        if values is None:
            registers[:REGISTER_COUNT] = self._handshake.read_registers()
            return None
        if address + count > WRITABLE_COUNT:
            return ExcCodes.ILLEGAL_ADDRESS
        try:
            self._handshake.write_registers(address, values)
        except BurnishError:
            return ExcCodes.DEVICE_FAILURE
        except Exception:
            log.exception("cannot handle a write to register %d", address)
            raise
        return None


class _Listener(ModbusTcpServer):
    def __init__(self, device: SimDevice, settings: ModbusSettings) -> None:
        super().__init__(
            device, address=(settings.host, settings.port), max_silence=_IDLE_TIMEOUT_S
        )
        self._networks = settings.clients
        self._last_rejected: str | None = None

    def callback_new_connection(self) -> ServerRequestHandler:
        return _Connection(self, None, None, None)

    def is_client_allowed(self, host: str) -> bool:
        """Return whether `host` may connect, and log a rejection unless it repeats the last."""
        address = ipaddress.ip_address(host)
        if self._networks is None or any(address in network for network in self._networks):
            return True
        if host != self._last_rejected:
            log.warning("rejected a connection from %s, which is not in modbus.clients", host)
        self._last_rejected = host
        return False


class _Connection(ServerRequestHandler):
    server: _Listener

    def callback_connected(self) -> None:
        peer = self.transport.get_extra_info("peername")
        if peer and self.server.is_client_allowed(peer[0]):
            super().callback_connected()
        else:
            self.close()

    def handle_later(self, pdu: ModbusPdu, addr: tuple[Any, ...] | None) -> None:
        """Respond at once. pymodbus schedules as if from another thread, which wakes the loop."""
        self.loop.create_task(self.handle_request(pdu, addr), eager_start=True)

    async def handle_request(self, pdu: ModbusPdu, addr: tuple[Any, ...] | None = None) -> None:
        """Reject the other functions, since pymodbus would map coils onto the same registers."""
        if pdu.function_code not in _FUNCTION_CODES and not pdu.isError():
            pdu = PDUexception(
                pdu.dev_id,
                pdu.function_code,
                ExcCodes.ILLEGAL_FUNCTION,
                transaction_id=pdu.transaction_id,
            )
        await super().handle_request(pdu, addr)
