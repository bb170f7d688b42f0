"""The coverage of each default interval of the marker study: the table in docs/marker.md.

python benchmarks/marker_coverage.py [REPLICATES [WORKERS]]
"""

import sys

from harness import table

import recalsim
from recalsim.studies.marker.wording import TITLES

SHARED = {
    "study": "marker",
    "baseline_auc": 0.75,
    "event_rate": 0.1,
    "risk_categories": [0.05, 0.2],
    "truth_n": 2_000_000,
}
SETTINGS = {
    "Usual": {"effect_size": 0.5, "n": 1400},
    "Small": {"effect_size": 0.5, "n": 400},
    "Weak": {"effect_size": 0.2, "n": 2000},
    "Four": {"effect_size": 0.25, "marker_count": 4, "n": 2000},
    "Skewed": {"effect_size": 0.5, "distribution": "lognormal", "n": 2000},
    "Binary": {"odds_ratio": 2.5, "distribution": "binary", "prevalence": 0.2, "n": 2000},
    "Cox": {"hazard_ratio": 1.65, "horizon": 10, "dropout_rate": 0.1, "n": 2500},
    "Matched": {"effect_size": 0.5, "design": "matched", "cases": 250, "n": 10_000},
    "Useless": {"effect_size": 0, "n": 2000},
}
NAIVE = {
    f"{gain}_naive": f"{TITLES[gain]}, naive" for gain in ("delta_auc", "idi", "nri_continuous")
}


def main(replicates=4000, workers=None):
    columns = []
    for keys in SETTINGS.values():
        result = recalsim.run(SHARED | keys, replicates=replicates, workers=workers, report=False)
        columns.append(result.results.set_index("measure")["estimate"].to_dict())
    rows = []
    for name, title in (TITLES | NAIVE).items():
        shares = [column.get(f"{name}_coverage") for column in columns]
        if any(shares):
            rows.append([title, *(f"{100 * share:.1f}" if share else "" for share in shares)])
    table(["Coverage, %", *SETTINGS], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
