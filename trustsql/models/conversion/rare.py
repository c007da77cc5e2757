"""A preprocessing step for `train` that groups rare categories."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from trustsql.coded_rows import Floats


class GroupRare(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Gives every category past the commonest `keep`, and unseen ones, the one code `keep`.

    `missing_codes` maps each such column to its code for a missing value, which becomes `keep + 1`.
    """

    def __init__(self, missing_codes: dict[int, int], keep: int) -> None:
        self.missing_codes = missing_codes
        self.keep = keep

    def fit(self, rows: Floats, target: Any = None) -> Self:
        self.n_features_in_ = rows.shape[1]
        return self

    def transform(self, rows: Floats) -> Floats:
        grouped = np.array(rows, np.float64)
        for column, missing in self.missing_codes.items():
            codes = grouped[:, column]
            grouped[:, column] = np.where(
                codes == missing, self.keep + 1, codes.clip(max=self.keep)
            )
        return grouped
