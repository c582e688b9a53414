"""The UCI digits (Alpaydin and Kaynak, 1998; CC BY 4.0), which ship with scikit-learn."""

import numpy as np

from mimo_jax.data.splits import Dataset, Split


def load() -> Dataset:
    """Grey levels stretched to 0 to 255, and a fixed fifth of each class for testing."""
    from sklearn.datasets import load_digits  # Slow to import, and only needed here.

    digits = load_digits()
    images = np.round(digits.images[..., None] * 255 / 16).astype(np.uint8)
    train, test = Split(images, digits.target.astype(np.int32)).hold_out(0.2)
    return Dataset(train, test, tuple("0123456789"))
