"""Type aliases that all packages share."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
"""A NumPy array or, on a GPU, a CuPy array."""
type BoolArray = NDArray[np.bool_]
type FloatArray = NDArray[np.float64]
type Float32Array = NDArray[np.float32]
type IndexArray = NDArray[np.int64]
type SeedArray = NDArray[np.uint64]
type Struct = Any
"""One element of a structured array, whose fields compiled code reads as attributes."""
type PathLike = str | os.PathLike[str]
