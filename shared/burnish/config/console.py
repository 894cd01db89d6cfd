"""The `[console]` section of the cell file."""

from pydantic import Field, PositiveFloat

from burnish.settings import ConfigModel


class ConsoleSettings(ConfigModel):
    """The operator's web console."""

    host: str = Field("127.0.0.1", min_length=1)  # An empty string would bind every interface.
    """The address to listen on."""
    port: int = Field(8080, ge=0, le=65535)
    """The TCP port to listen on."""
    names: tuple[str, ...] = ()
    """Host names accepted in the `Host` header, such as `["cell-3.plant.example"]`. IP addresses
    and `localhost` are always accepted."""
    login_hours: PositiveFloat = 12
    """Lifetime of a login, in hours. An expired login sees only the login page, where it can still
    press Stop."""
