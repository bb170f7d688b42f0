"""Other ways to analyse one sample: by the bootstrap, and with less of a design's correction."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

import numpy as np

from recalsim.arrays import variance
from recalsim.cohorts import Cohort, Imputed
from recalsim.errors import EstimationError
from recalsim.evaluation.bootstrap import PARTS, Bootstrap
from recalsim.evaluation.gains import ADJUSTED, NestedScoring, adjusted, flat, with_limits
from recalsim.metrics import Estimate
from recalsim.metrics.quantities import Scores
from recalsim.models import Terms

COMPARED = ("auc_baseline", "auc", "delta_auc", "idi", "nri_continuous")
"""What is reported of the analyses that leave out some of a design's correction."""
_MOST_FAILURES = 0.1


def marker_sd(people: Imputed, terms: Terms, column: int) -> float:
    """Or 0 if it has only two values, when a ratio per SD means little."""
    each, weights = (
        [one.matrix(terms)[:, column] for one in people.completed],
        people.recorded.weights,
    )
    if not ((each[0] > each[0].min()) & (each[0] < each[0].max())).any():
        return 0.0
    return math.sqrt(fmean(variance(x, weights) for x in each))


def points(scoring: NestedScoring) -> NestedScoring:
    """For estimates alone, in the whole cohort."""
    measures = {name: measure for name, measure in scoring.measures.items() if name != "lr_test"}
    options = replace(scoring.options, intervals=False)
    return replace(
        scoring, measures=measures, options=options, subgroups=(), sites=None, impact=None
    )


def bootstrap(
    scoring: NestedScoring,
    people: Imputed,
    resamples: int,
    streams: Iterable[np.random.Generator],
    optimism: bool = False,
) -> Scores:
    """Intervals from refitting both models in resamples, with a stream for each imputation.

    `optimism` also gives what the fitted models would score in new people.
    """
    parts = PARTS if optimism else PARTS[:1]
    each = [
        _resampled(points(scoring), cohort, resamples, rng, parts)
        for cohort, rng in zip(people.completed, streams, strict=False)
    ]
    return (pooled := scoring.pool(each)) | adjusted(pooled, scoring.evidence(people))


def _resampled(
    scoring: NestedScoring,
    cohort: Cohort,
    resamples: int,
    rng: np.random.Generator,
    parts: Sequence[str],
) -> Scores:
    resample = Bootstrap(
        Imputed.whole(cohort), scoring.terms.methods, scoring, parts=parts, named=flat
    )
    draws = []
    for _ in range(resamples):
        with suppress(EstimationError):  # counted below
            numbers, causes, _ = resample.once(rng)
            draws += [] if any(cause.startswith("gains:") for cause in causes) else [numbers]
    if (failures := resamples - len(draws)) > _MOST_FAILURES * resamples:
        raise EstimationError(
            "the models could not be fitted in over a tenth of the bootstrap samples.",
            'Use fewer terms, or leave out "bootstrap".',
        )

    def drawn(key: str) -> list[float]:
        return [one[key] for one in draws if key in one]

    estimates = {}
    for name, value in scoring.estimates(cohort).items():
        about, values = scoring.quantities.get(name), drawn(f"{name}_resample")
        if about and about.role in ("estimate", "difference") and len(values) > 1:
            se, limits = float(np.std(values, ddof=1)), np.quantile(values, [0.025, 0.975]).tolist()
            estimates[name] = Estimate(value.estimate, se, *limits)
            if name.removesuffix("_baseline") in ADJUSTED:  # centiles would double the optimism
                estimates[name] = with_limits(name, value.estimate, se)
            fresh = [value.estimate - excess for excess in drawn(f"{name}_optimism")]
            # Harrell's correction leaves much of the NRI of noise.
            if fresh := drawn(f"{name}_out_of_bag") if name.startswith("nri_") else fresh:
                estimates[f"{name}_corrected"] = Estimate(float(np.mean(fresh)))
    return estimates | {"bootstrap_failures": Estimate(failures)}


def less_corrected(scoring: NestedScoring, sample: Cohort, *, matched: bool) -> Scores:
    """A case-control sample analysed as a cohort and, if matched, with half of its correction."""
    plain = replace(sample, sampling=None)
    found = compared("uncorrected", scoring, plain, plain)
    if matched:
        found |= compared("offset_only", scoring, sample, plain)
        found |= compared("weights_only", scoring, plain, sample)
    return found


def compared(analysis: str, scoring: NestedScoring, taught: Cohort, scored: Cohort) -> Scores:
    measures = [name for name in scoring.measures if name in ("auc", "idi", "nri")]
    found = points(scoring).estimates(scored, *measures, taught=taught) if measures else {}
    return {f"{name}_{analysis}": found[name] for name in COMPARED if name in found}
