"""The Jinja environment and filters shared by reports and the console."""

import re
from datetime import datetime

import jinja2
from markupsafe import Markup, escape

from burnish import rounding
from burnish.parts.labels import parse_label
from burnish.report import charts

_CODE_SPAN = re.compile(r"`([^`\n]+)`")


def create_environment(*loaders: jinja2.BaseLoader) -> jinja2.Environment:
    """Return an autoescaping environment that searches `loaders`, then the report's templates."""
    jinja_environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*loaders, jinja2.PackageLoader(__package__, ".")]),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja_environment.filters |= {
        "format_value": format_value,
        "format_message": format_message,
        "format_time": format_time,
        "format_exact": rounding.format_exact,
        "parse_label": parse_label,
    }
    jinja_environment.globals |= {"charts": charts, "rounding": rounding}
    return jinja_environment


def format_value(value: object, digits: int = 5) -> str:
    """Format a value for display, a float with `digits` significant digits."""
    match value:
        case None | jinja2.Undefined():
            return "–"
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"
        case list():
            return f"[{', '.join(format_value(item, digits) for item in value)}]"
        case _:
            return str(value)


def format_message(message: object) -> Markup:
    """Escape a message, and show its spans in backticks as code. Not for an attribute's value.

    >>> str(format_message("Run `burnish gauge <part>`."))
    'Run <code>burnish gauge &lt;part&gt;</code>.'
    """
    return Markup(_CODE_SPAN.sub(r"<code>\1</code>", str(escape(message))))


def format_time(time: datetime | str) -> str:
    """Format a time in the host's time zone, with the zone's name."""
    time = datetime.fromisoformat(time) if isinstance(time, str) else time
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S %Z}"
