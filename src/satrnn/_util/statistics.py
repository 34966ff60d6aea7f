"""Statistics that are NaN, without a warning, where they are undefined."""

import numpy as np
from numpy.typing import ArrayLike


def defined_mean(values: ArrayLike) -> float:
    """The mean of those that are not NaN."""
    defined = (every := np.asarray(values, float))[~np.isnan(every)]
    return float(defined.mean()) if len(defined) else float("nan")


def pearson(a: ArrayLike, b: ArrayLike) -> float:
    x, y = (np.ravel(values).astype(np.float64) for values in (a, b))
    if len(x) < 2 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return float("nan")
    return float(np.corrcoef(x / np.abs(x).max(), y / np.abs(y).max())[0, 1])


def _ranks(values: ArrayLike) -> ArrayLike:
    """Ties share their mean rank. Importing scipy.stats for this would take a second."""
    flat = np.ravel(values)
    _, which, counts = np.unique(flat, return_inverse=True, return_counts=True)
    return np.where(np.isnan(flat), np.nan, (np.cumsum(counts) - counts / 2)[which])


def spearman(a: ArrayLike, b: ArrayLike) -> float:
    return pearson(_ranks(a), _ranks(b))
