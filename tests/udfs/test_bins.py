import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from trustsql.udfs.compiling import read_only
from trustsql.udfs.kernels.bins import Bins, number_finder

LARGEST = np.finfo(float).max


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=40))
@example([-LARGEST, -LARGEST / 1.5, 0, LARGEST / 1.5, LARGEST])
@example([0, 5e-324, 1e-323, 1.5e-323, 1])
@example(np.random.default_rng(0).lognormal(0, 3, 700).tolist())
def test_a_numbers_bin_is_the_one_that_numpy_finds(edges):
    edges = np.unique(np.array(edges, float))
    with np.errstate(over="ignore"):
        beside = [np.nextafter(edges, way) for way in (-np.inf, np.inf)]
    values = np.concatenate([edges, *beside, [-np.inf, -LARGEST, 0, LARGEST, np.inf, np.nan]])
    (found,) = Bins([number_finder(edges)]).find(read_only(values[None]), *np.zeros((2, 1), int))
    np.testing.assert_array_equal(found, [*edges.searchsorted(values[:-1]), len(edges) + 1])
