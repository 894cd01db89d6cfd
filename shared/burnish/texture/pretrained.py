"""Downloads pretrained weights from Hugging Face, and caches the ONNX graphs built from them."""

import logging
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from burnish.errors import BurnishError
from burnish.files.atomic import write_atomically
from burnish.reasons import ReasonCode

Weights = Mapping[str, NDArray[Any]]

HUB_TIMEOUT_S = 5.0
_WEIGHTS_FILENAME = "model.safetensors"


class HubUnreachableError(BurnishError):
    """The weights are not cached, and the hub did not supply them."""

    code = ReasonCode.MODEL_UNAVAILABLE


def load_graph(repository: str, filename: str, build: Callable[[Weights], bytes]) -> bytes:
    """Return the graph cached as `filename`, or `build` it from the weights of `repository`."""
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "burnish"
    with suppress(OSError):
        return (cache_directory / filename).read_bytes()
    from safetensors.numpy import load_file

    graph = build(load_file(download_weights(repository)))
    with suppress(OSError, BurnishError):  # Without a cache, the next call only builds it again.
        cache_directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(cache_directory / filename) as file:
            file.write(graph)
    return graph


def download_weights(repository: str) -> str:
    """Return the path of the safetensors file of `repository`, in the hub client's cache."""
    import huggingface_hub as hub

    if isinstance(cached := hub.try_to_load_from_cache(repository, _WEIGHTS_FILENAME), str):
        return cached
    # Users of a mirror set timeouts of years, which overflow the client's socket timeout.
    for setting in "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT":
        setattr(hub.constants, setting, min(getattr(hub.constants, setting), 86_400))
    # The client retries for minutes and a DNS lookup has no timeout, so probe on a thread first.
    metadata: Future[object] = Future()

    def fetch_metadata() -> None:
        try:
            url = hub.hf_hub_url(repository, _WEIGHTS_FILENAME)
            metadata.set_result(hub.get_hf_file_metadata(url, timeout=HUB_TIMEOUT_S))
        except Exception as error:
            metadata.set_exception(error)

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    threading.Thread(target=fetch_metadata, daemon=True).start()
    try:
        metadata.result(HUB_TIMEOUT_S)
        return str(hub.hf_hub_download(repository, _WEIGHTS_FILENAME))
    except Exception as error:  # The client's errors differ with its version and HTTP library.
        raise HubUnreachableError(
            f"{repository} cannot be downloaded from Hugging Face ({type(error).__name__}). "
            "Connect once to cache it."
        ) from error
