"""The kernels that serve every layer."""

import numpy as np
import pytest

from recalsim.compiled import count_below


@pytest.mark.parametrize("count", [0, 1, 7, 8, 300])
def test_counting_cuts_equals_numpys_search(count):
    rng = np.random.default_rng(count)
    cuts, values = np.sort(rng.integers(50, size=count)) / 2, rng.integers(-5, 60, 1500) / 2
    values[:2] = -np.inf, np.inf
    np.testing.assert_array_equal(count_below(cuts, values, False), cuts.searchsorted(values))
    cuts = np.unique(cuts)
    halves = cuts.searchsorted(values) + cuts.searchsorted(values, "right")
    np.testing.assert_array_equal(count_below(cuts, values, True), halves)
