"""The name of a report's file."""

import re
import zlib


def build_file_name(part: str) -> str:
    """Return a portable, shell-safe file name. A sanitised id gets a checksum to stay unique.

    >>> build_file_name("A-17"), build_file_name("../A 17")
    ('report-A-17.html', 'report-A_17-19dc9a29.html')
    """
    sanitised = re.sub(r"[^\w-]+", "_", part).strip("_")[:50]
    checksum = "" if sanitised == part else f"-{zlib.crc32(part.encode(errors='replace')):08x}"
    return f"report-{sanitised}{checksum}.html"
