"""When one reading of a model counts as fitting better than another."""

import numpy as np

from trustsql.coded_rows import Floats

STANDARD_ERRORS = 3.0
OTHERWISE = "If it was not, pass `check_fit=False` (--no-check-fit)."


def is_clearly_lower(losses: Floats, than: Floats) -> bool:
    """Whether these losses are lower than the same rows' other ones by more than chance."""
    gains = than - losses
    return bool(gains.mean() * np.sqrt(len(gains)) > STANDARD_ERRORS * gains.std())
