"""The second view: what a new marker adds to a model, and which tests can tell."""

import numpy as np
import pandas as pd

from recalsim import api
from recalsim.evaluation.gains import GAINS, LEADING
from recalsim.explorer import figures
from recalsim.explorer.view import (
    SIZES,
    Answer,
    Keys,
    Numbers,
    Positions,
    Slider,
    View,
    evenly,
    rejections,
)
from recalsim.metrics.binormal import Binormal
from recalsim.report.numbers import number

_GAINS = {gain: GAINS[gain] for gain in LEADING}
_TESTS = {
    "lr_reject": "Likelihood ratio",
    "delong_reject": "DeLong, on ΔAUC",
    "idi_naive_reject": "Naive z, on the IDI",
    "nri_naive_reject": "Naive z, on the NRI",
}
_MOST_DASHES = 100


def _keys(at: Positions) -> Keys:
    title = "What a marker adds (synthetic)"
    measures = ["lr_test", "auc", "idi", "nri"]
    return {"study": "marker", "title": title, "measures": measures, **at, "n": int(at["n"])}


def _curves(scenario: Keys) -> pd.DataFrame:
    aucs = np.linspace(0.5, 0.95, 19)
    rest = scenario["effect_size"], scenario["correlation"], scenario["event_rate"]
    markers = [Binormal(auc, *rest) for auc in aucs]
    rows = [(m.delta_auc, m.idi.total, m.nri_continuous.total) for m in markers]
    return pd.DataFrame(rows, aucs, list(_GAINS.values()))


def _answer(scenario: Keys) -> Answer:
    result = api.run(scenario, workers=1, report=False)
    results = result.results.set_index("measure")
    studies = result.replicates[list(_GAINS)].rename(columns=_GAINS).dropna().head(_MOST_DASHES)
    gains = {
        label: [number(results[column][gain], 3) for column in ("exact", "estimate", "se")]
        for gain, label in _GAINS.items()
    }
    return Answer(
        figures.gains(_curves(scenario), scenario["baseline_auc"], studies),
        "Lines are this marker’s true gains, for any baseline model. Dashes are the apparent gains "
        f"in {len(studies)} synthetic studies, each scored on the people it was fitted to.",
        [
            Numbers("The gain", ["True", "Mean apparent", "SD between studies"], gains),
            rejections(results, _TESTS, "studies"),
        ],
    )


VIEW = View(
    "Marker gains",
    "explored-marker.yaml",
    "One normal marker joins a logistic model. With no effect and no correlation it is useless, "
    "and a test should reject in 5% of studies. Which do?",
    [
        Slider(
            "baseline_auc",
            "Baseline AUC",
            evenly(0.55, 0.95, 0.025),
            start=0.75,
            coarse=[0.6, 0.75, 0.9],
        ),
        Slider(
            "effect_size",
            "Marker’s effect, in SDs",
            evenly(0, 1, 0.05),
            start=0.3,
            coarse=evenly(0, 0.9, 0.3),
        ),
        Slider(
            "correlation",
            "Correlation with baseline",
            evenly(-0.5, 0.8, 0.1),
            start=0,
            coarse=[0, 0.5],
        ),
        Slider(
            "event_rate", "Event rate", [0.05, 0.1, 0.2, 0.3, 0.5], start=0.1, coarse=[0.1, 0.3]
        ),
        Slider("n", "People in the study", SIZES, start=1000, coarse=[300, 1000, 10_000]),
    ],
    _keys,
    _answer,
)
