"""Recognise a sample that is there twice, whatever its ids."""

import numpy as np

# Among fewer genes, two samples may agree by chance.
_MIN_GENES_TO_TELL_COPIES = 50


def copy_codes(values: np.ndarray) -> np.ndarray:
    """One number per row, shared by the rows that agree in every gene, to single precision."""
    if values.dtype.kind not in "fiu" or values.shape[1] < _MIN_GENES_TO_TELL_COPIES:
        return np.arange(len(values))
    first: dict[int, int] = {}
    rows = np.array(values, np.float32, order="C")
    codes = [first.setdefault(hash(row.tobytes()), position) for position, row in enumerate(rows)]
    # Two empty libraries are no copies.
    return np.where((rows > 0).any(axis=1), codes, np.arange(len(rows)))
