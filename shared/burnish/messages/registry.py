"""The table of built-in message types, for the topic reference and the serialisation tests.

A service may define further types in its own module. They need no entry here.
"""

from burnish.messages import (
    audit,
    base,
    cleaning,
    drift,
    frames,
    jobs,
    machine,
    parts,
    profile,
    quality,
    records,
    roughness,
    spot,
    spray,
    station,
    status,
)

MESSAGE_MODULES = (
    audit, base, cleaning, drift, frames, jobs, machine, parts, profile, quality,
    records, roughness, spot,
    spray, station, status,
)  # fmt: skip

MESSAGE_TYPES: tuple[type[base.Message], ...] = tuple(
    member
    for module in MESSAGE_MODULES
    for member in vars(module).values()
    if isinstance(member, type) and issubclass(member, base.Message)
    if member.__module__ == module.__name__ and hasattr(member, "topic")
)
