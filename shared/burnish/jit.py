"""JIT compilation with numba."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import xxhash
from numba import njit


def compile_jit[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Return `numba.njit` with `nogil`, and a disk cache if any cache directory is writable."""
    # The unused cfunc wrapper is slow to compile.
    options = {"nogil": True, "no_cfunc_wrapper": True, **options}

    def compile_function(function: Function) -> Function:
        directory = Path(function.__code__.co_filename).parent
        function.__qualname__ += f"_{_hash_sources(directory)}"  # It names the cache's files.
        try:
            return cast("Function", njit(cache=True, **options)(function))
        except RuntimeError:
            return cast("Function", njit(**options)(function))

    return compile_function


@cache
def _hash_sources(directory: Path) -> str:
    """numba checks only a kernel's own file, so an upgrade would keep its callees' old code."""
    sources = (path.read_bytes() for path in sorted(directory.glob("*.py")))
    return xxhash.xxh32_hexdigest(b"".join(sources))
