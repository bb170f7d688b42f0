"""What imputation takes from an effect that is linear in a skewed column, in synthetic cohorts.

python benchmarks/accuracy_imputation.py
"""

from itertools import product

import harness
import numpy as np
import pandas as pd

from recalsim.cohorts import CohortFile, load_cohort
from recalsim.fitting.cox import fit_cox

PEOPLE = 100_000  # in all the cohorts of one setting
GAPS = {"at random": 0.0, "with the score": 1.5}


def coefficient(columns, time, event):
    return fit_cox(
        np.column_stack([columns["score"], columns["marker"]]), time, event
    ).coefficients[1]


def pair(rng, n, spread, trend):
    """The marker's coefficient with no gaps, and averaged over imputations of 40% of it."""
    score = rng.normal(size=n)
    marker = np.exp(spread * (0.5 * score + 0.75**0.5 * rng.normal(size=n)))
    lp = 0.5 * score + 0.3 * (marker - marker.mean()) / marker.std()
    onset, leaves = rng.exponential(20 * np.exp(-lp)), rng.uniform(2, 10, n)
    frame = pd.DataFrame({"score": score, "marker": marker})
    frame = frame.assign(time=np.minimum(onset, leaves), event=1 * (onset < leaves))
    chance = trend * score + rng.logistic(size=n)
    gapped = frame.assign(marker=frame.marker.mask(chance > np.quantile(chance, 0.6)))
    missing = {"method": "chained", "imputations": 10}
    file = CohortFile(data=gapped, time="time", event="event", missing=missing)
    each = load_cohort(file, ["score", "marker"], seed=int(rng.integers(2**31)), checked=False)
    imputed = [coefficient(one.columns, one.time, one.event) for one in each.imputations]
    return np.array([coefficient(frame, frame.time, frame.event), np.mean(imputed)]) * marker.std()


if __name__ == "__main__":
    rng, rows = np.random.default_rng(1), []
    for gaps, spread, n in product(GAPS, (0.6, 1.0), (1000, 5000)):
        whole, imputed = np.array([pair(rng, n, spread, GAPS[gaps]) for _ in range(PEOPLE // n)]).T
        lost = 100 * (whole - imputed) / whole.mean()
        error = lost.std(ddof=1) / len(lost) ** 0.5
        rows.append([gaps, spread, f"{n:,}", f"{lost.mean():.0f} ± {error:.0f}"])
    harness.table(["Gaps", "SD of the log", "People", "Coefficient lost, %"], rows)
