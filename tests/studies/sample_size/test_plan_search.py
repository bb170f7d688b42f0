"""The search on made-up studies whose right size is known."""

import math

import numpy as np
import pytest
from scipy import stats

from recalsim.studies.sample_size.plan import Criterion, Unreachable
from recalsim.studies.sample_size.search import Search


def power(rng, n, count):
    return (np.abs(rng.normal(0.05 * math.sqrt(n), 1, count)) > 1.959964) * 1.0


def width(rng, n, count):
    """Of the normal interval for the mean of n values with SD 1."""
    return 2 * 1.96 * np.sqrt(rng.chisquare(n - 1, count) / (n - 1) / n)


def error(rng, n, count):
    """Falls more slowly than the search supposes."""
    return n**-0.35 * rng.exponential(1, count)


def slope(rng, n, count):
    return n / (n + 100) + rng.normal(0, 2 / math.sqrt(n), count)


def assured_size():
    n = np.arange(10, 1000)
    return n[(2 * 1.96 * np.sqrt(stats.chi2.ppf(0.9, n - 1) / (n - 1) / n) <= 0.25).argmax()]


def criterion(kind, target, **more):
    return Criterion("x", "x", "thing", kind, target, key="x", **more)


def find(study, wanted, seed, start=100):
    rng = np.random.default_rng(seed)
    search = Search(wanted, lambda n, count: study(rng, n, count), lambda n: 3000, 10, 500_000)
    return search.run(start)


@pytest.mark.parametrize(
    ("study", "wanted", "truth"),
    [
        (power, criterion("power", 0.8), 7.849 / 0.05**2),
        (power, criterion("power", 0.95), 12.995 / 0.05**2),
        (width, criterion("width", 0.25, assurance=0.9), assured_size()),
        (error, criterion("error", 0.05), 0.05 ** (-1 / 0.35)),
        (slope, criterion("slope", 0.9), 900),
    ],
)
def test_the_answer_is_unbiased_and_its_stated_error_is_its_real_one(study, wanted, truth):
    found = np.array([find(study, wanted, seed) for seed in range(100)])
    assert found[:, 0].mean() == pytest.approx(truth, rel=0.015)
    assert found[:, 0].std() == pytest.approx(found[:, 1].mean(), rel=0.3)


@pytest.mark.parametrize("start", [10, 3000, 400_000])
def test_any_start_will_do(start):
    n, mcse = find(power, criterion("power", 0.8), 1, start)
    assert abs(n - 7.849 / 0.05**2) < 4 * mcse


def test_a_target_that_nothing_reaches_is_refused():
    with pytest.raises(Unreachable, match="500,000"):
        find(lambda rng, n, count: (rng.random(count) < 0.05) * 1.0, criterion("power", 0.8), 1)
    with pytest.raises(Unreachable):
        find(lambda rng, n, count: 0.1 + error(rng, n, count), criterion("error", 0.05), 1)


def test_a_size_at_which_studies_fail_is_too_small():
    def fragile(rng, n, count):
        return np.where(rng.random(count) < 0.5 * (n < 300), np.nan, width(rng, n, count))

    assert 300 <= find(fragile, criterion("width", 1.0), 1).n < 450


def test_a_size_just_under_the_limit_is_found():
    n, mcse = find(width, criterion("width", 2 * 1.96 / math.sqrt(490_000)), 1)
    assert n == pytest.approx(490_000, abs=4 * mcse + 1)


@pytest.mark.parametrize("needed", [550_000, 700_000, 800_000, 1_200_000])
def test_a_search_past_the_limit_finishes_or_refuses_before_any_slow_study(needed):
    sizes = []

    def study(rng, n, count):
        sizes.append(n)
        return width(rng, n, count)

    wanted = criterion("width", 2 * 1.96 / math.sqrt(needed))
    if needed < 750_000:
        assert find(study, wanted, 1).n == pytest.approx(needed, rel=0.01)
    else:
        with pytest.raises(Unreachable):
            find(study, wanted, 1)
        assert max(sizes) <= 125_000


@pytest.mark.parametrize("start", [100, 7000, 30_000])
def test_failures_that_fade_slowly_set_the_size_whatever_the_start(start):
    def rare_level(rng, n, count):
        """Over 5% fail below 4,494 people, and the slope needs only 900."""
        return np.where(rng.random(count) < math.exp(-n / 1500), np.nan, slope(rng, n, count))

    found = [find(rare_level, criterion("slope", 0.9), seed, start).n for seed in range(100)]
    assert np.median(found) == pytest.approx(4494, rel=0.15)
    assert 4494 / 1.5 < min(found) <= max(found) < 4494 * 1.5
