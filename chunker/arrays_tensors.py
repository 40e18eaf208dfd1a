"""To and from PyTorch, which is imported only when its tensors are asked for."""

from typing import Any

import numpy as np

from chunker.arrays import Array


def as_array(value: Any) -> Array:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).numpy()  # NumPy has no bfloat16
    return np.asarray(value)


def as_tensors(batch: dict[str, Array]) -> dict[str, Any]:
    try:
        import torch
    except ImportError:
        raise ImportError('return_tensors="pt" needs PyTorch. Install it, or pass return_tensors="np".') from None
    return {name: torch.from_numpy(values) for name, values in batch.items()}
