"""Type aliases for NumPy arrays."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Grey = NDArray[np.uint8]
Mask = NDArray[np.bool_]
