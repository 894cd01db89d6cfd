"""The console's Jinja environment, which also loads the report's chart macros."""

import math
from datetime import datetime
from typing import Any

import jinja2

from burnish.report.templates import create_environment
from burnish_services.console import advice


def _to_timestamp(time: datetime | str) -> float:
    return (datetime.fromisoformat(time) if isinstance(time, str) else time).timestamp()


def _format_duration(duration_s: float) -> str:
    """Round an estimate up: to 10 s, or to a minute from an hour."""
    minutes, seconds = divmod(10 * math.ceil(duration_s / 10), 60)
    if minutes >= 60:
        return "{} h {} min".format(*divmod(math.ceil(duration_s / 60), 60))
    return f"{minutes} min {seconds} s".removeprefix("0 min ").removesuffix(" 0 s")


_environment = create_environment(jinja2.PackageLoader(__package__, "html"))
_environment.filters |= {
    "to_timestamp": _to_timestamp,
    "name_buttons": advice.name_buttons,
    "remove_state_advice": advice.remove_state_advice,
    "format_duration": _format_duration,
}
_environment.undefined = jinja2.StrictUndefined  # mypy cannot check the names in templates.


def render_page(name: str, /, **values: Any) -> str:
    """Render `html/NAME.html` with the variables `values`."""
    return _environment.get_template(f"{name}.html").render(values)


def load_macros(name: str) -> Any:
    """Return an object whose attributes are the macros of `html/NAME.html`."""
    return _environment.get_template(f"{name}.html").module


def read_source(name: str) -> str:
    """Return the unrendered text of the template file `name`."""
    assert _environment.loader
    return _environment.loader.get_source(_environment, name)[0]
