"""Names for the arrays that pass between the parts of the runtime."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

Segment = list[int] | Floats
"""A stretch of decoder input: token ids, or embeddings of shape [tokens, hidden]."""
