"""Burnish measures and controls surface finishing beside a production machine."""

import os
import warnings

__version__ = "0.3.0"

# onnxruntime and huggingface_hub read these at import, and send telemetry otherwise.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# skl2onnx triggers this scikit-learn warning at every export, and a user cannot act on it.
warnings.filterwarnings("ignore", ".* not needed to import enable_iterative_imputer", UserWarning)


def reuse_large_buffers() -> None:
    """Make glibc keep freed buffers of up to 30 MB, so that each frame faults in no new pages."""
    bytes(30_000_000)  # Freeing this raises the thresholds for mmap and for trimming the heap.


def use_single_threaded_libraries() -> None:
    """Limit BLAS, OpenMP and OpenCV to one thread each, unless the environment sets a count.

    Call it before importing numpy. It avoids oversubscription when batches or replicas already use
    every core.
    """
    for pool in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(pool, "1")
