"""The crash-recovery file of an input stream: its unconfirmed inputs and their parts.

It has a binary header with the unconfirmed range, then a JSON line for each change of subject.
It is written in place, so that its first disk block stays writable on a full disk.
"""

import json
import os
import struct
from collections import deque
from contextlib import suppress
from pathlib import Path

from burnish.subject import Subject

_HEADER = struct.Struct("<qq")  # The oldest unconfirmed number, and the newest number.
_COMPACTION_BYTES = 2048

SubjectFields = dict[str, str]


def get_subject(message: Subject) -> SubjectFields:
    """Return the fields that assign an input to its run, or none if it has no part."""
    if not message.part:
        return {}
    names = ("part", "lot", "job", "recipe")
    return {name: value for name in names if (value := getattr(message, name))}


class Ledger:
    """Writes the ledger. The caller serialises all calls except `sync`."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
        self._header = self._synced_header = b""
        self._subject: SubjectFields = {}
        self._lines: deque[tuple[int, bytes]] = deque()
        self._live_bytes = self._written_bytes = 0

    def assign_subject(self, number: int, subject: SubjectFields) -> None:
        """Record that inputs from `number` onwards belong to `subject`."""
        if subject == self._subject:
            return
        if self._written_bytes > max(_COMPACTION_BYTES, 2 * self._live_bytes):
            os.pwrite(self._descriptor, b"".join(line for _, line in self._lines), _HEADER.size)
            os.ftruncate(self._descriptor, _HEADER.size + self._live_bytes)
            self._written_bytes = self._live_bytes
        line = f"{json.dumps([number, subject])}\n".encode()
        if os.pwrite(self._descriptor, line, _HEADER.size + self._written_bytes) < len(line):
            raise OSError("the input ledger cannot be extended: the disk is full")
        self._subject = subject
        self._lines.append((number, line))
        self._live_bytes += len(line)
        self._written_bytes += len(line)

    def write_range(self, oldest: int, newest: int) -> None:
        """Record that the inputs `oldest` to `newest` may be unconfirmed."""
        if (header := _HEADER.pack(oldest, newest)) != self._header:
            os.pwrite(self._descriptor, header, 0)
            self._header = header
        while len(self._lines) > 1 and self._lines[1][0] <= oldest:
            self._live_bytes -= len(self._lines.popleft()[1])

    def sync_file(self) -> None:
        if self._synced_header != self._header:
            self._synced_header = self._header
            os.fsync(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)


def read_ledger(path: Path) -> tuple[int, list[tuple[int, int, SubjectFields]]]:
    """Return the newest number, and each unconfirmed span as (first, last, subject)."""
    content = path.read_bytes()
    oldest, newest = _HEADER.unpack(content[: _HEADER.size].ljust(_HEADER.size, b"\0"))
    if not 0 < oldest <= newest:
        return newest, []
    subjects: dict[int, SubjectFields] = {0: {}}
    for line in content[_HEADER.size :].splitlines():
        with suppress(ValueError):  # An interrupted compaction leaves a partial line.
            number, subject = json.loads(line)
            subjects[number] = subject
    starts = sorted(subjects)
    spans = (
        (max(start, oldest), min(end - 1, newest), subjects[start])
        for start, end in zip(starts, [*starts[1:], newest + 1], strict=True)
    )
    return newest, [(first, last, subject) for first, last, subject in spans if first <= last]
