"""Weighted, made-up people with each group's stated means, SDs and shares."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from recalsim.arrays import Columns, Floats, Ints, floats, ints
from recalsim.columns.levels import as_numbers
from recalsim.errors import InputError
from recalsim.models import Input

MAX_KINDS = 256
_POINTS, _FEWEST_POINTS = 2048, 64  # in a group; for each combination of levels


class StandIns(NamedTuple):
    columns: Columns
    group: Ints
    weights: Floats

    def shifted(self, name: str, by: float, *, share: bool) -> "StandIns":
        """With this mean higher by so much in every group. A share stays between 0 and 1.

        Positive values that would pass below 0 are scaled in place of that.
        """
        values = as_numbers(self.columns[name], name)
        old = np.bincount(self.group, self.weights * values) / np.bincount(self.group, self.weights)
        if not share:
            crosses = 0 <= values.min() <= -by
            moved = (
                values * (1 + by / old.clip(min=-2 * by))[self.group] if crosses else values + by
            )
            return self._replace(columns={**self.columns, name: moved})
        new = np.where((old > 0) & (old < 1), (old + by).clip(1e-9, 1 - 1e-9), old)
        was, now = (np.where(values == 1, p[self.group], 1 - p[self.group]) for p in (old, new))
        return self._replace(weights=self.weights * now / was)


def from_means(
    ages: Floats,
    reach: Floats,
    means: Mapping[str, Floats],
    sds: Mapping[str, Floats],
    shares: Mapping[str, Floats],
    inputs: Mapping[str, Input],
) -> StandIns:
    """Every combination of levels has its exact weight. Risk factors are independent.

    `shares` go by level and group, and their columns come back as the levels' places.
    Ages are uniform within `reach` of their mean. Numbers with an SD are normal, or log-normal
    where a normal would often pass below a 0 that the model forbids.
    """
    if (kinds := math.prod(map(len, shares.values()))) > MAX_KINDS:
        cause = f"the model's categories and binary inputs have over {MAX_KINDS} combinations."
        raise InputError(cause, 'Give a "survey".')
    points = max(_POINTS // kinds // 2 * 2, _FEWEST_POINTS, 4 * len(sds)) if sds else 1
    group, kind, _ = (each.ravel() for each in np.indices((len(ages), kinds, points)))
    columns = {name: values[group] for name, values in means.items()} | {"age": ages[group]}
    weights = np.full(len(group), 1 / points)
    for name, share in shares.items():
        kind, level = np.divmod(kind, len(share))
        columns[name] = floats(level)
        weights *= share[level, group]
    if sds:
        *normals, spare = np.tile(_normals(kinds, points, len(sds) + 1), len(ages))
        columns["age"] = floats(ages[group] + reach[group] * (2 * ndtr(spare) - 1))
        for (name, sd), z in zip(sds.items(), normals, strict=True):
            low, high = (inputs[name].credible if name in inputs else None) or (None, None)
            mean, sd = columns[name], sd[group]
            values = mean + sd * z
            if low is not None and low >= 0:
                spread = np.sqrt(np.log1p((sd / mean.clip(1e-300)) ** 2))
                values = np.where(mean < 3 * sd, mean * np.exp(spread * (z - spread / 2)), values)
            columns[name] = values.clip(low, high) if low is not None or high else values
    held = weights > 0
    return StandIns({n: c[held] for n, c in columns.items()}, ints(group[held]), weights[held])


def _normals(blocks: int, points: int, count: int) -> Floats:
    """Fixed draws, a row for each variable. Each block is symmetric, with exact covariance."""
    half = np.random.default_rng(0).standard_normal((blocks, count, points // 2))
    root = np.linalg.cholesky(half @ half.transpose(0, 2, 1) / half.shape[2])
    half = floats(np.linalg.solve(root, half))
    return np.concatenate(np.concatenate([half, -half], axis=2), axis=1)
