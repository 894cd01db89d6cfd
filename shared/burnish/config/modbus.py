"""The `[modbus]` section of the cell file."""

from pydantic import Field, IPvAnyNetwork, PositiveFloat

from burnish.settings import ConfigModel


class ModbusSettings(ConfigModel):
    """The Modbus TCP server through which a PLC starts jobs and reads their results."""

    host: str = Field("127.0.0.1", min_length=1)  # An empty string would bind every interface.
    """The address to listen on. Modbus has no authentication, so use that of the interface on the
    machine network."""
    port: int = Field(5020, ge=1, le=65535)
    """The TCP port to listen on. The standard port, 502, needs `CAP_NET_BIND_SERVICE`."""
    clients: tuple[IPvAnyNetwork, ...] | None = Field(None, min_length=1)
    """The addresses or networks that may connect, such as `["192.168.0.10", "10.1.2.0/24"]`.
    Without this key, any address may."""
    max_queued_results: int = Field(8, ge=1, le=1000)
    """The number of unacknowledged results at which `ready` drops."""
    heartbeat_timeout_s: PositiveFloat = 3
    """Time without a change of the PLC's heartbeat counter that is a fault, in seconds. It applies
    from the counter's first change."""
    start_timeout_s: PositiveFloat = 10
    """Time after a trigger within which its job must start, in seconds. After a longer outage the
    job is not run, and its result is `refused`."""
