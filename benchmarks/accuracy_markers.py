"""The level of the marker study's test and the coverage of its intervals, in synthetic cohorts.

    python benchmarks/accuracy_markers.py [FAMILY ...] [--share SHARE] [--write]

`--share` scales each family's replicates. `--write` replaces the rows of these families in
docs/accuracy-markers.csv.
"""

import argparse

import pandas as pd
from accuracy import COLUMNS, TABLE, describe, write

import recalsim
from recalsim.evaluation.gains import ADJUSTED

NORMAL = {"baseline_auc": 0.75, "event_rate": 0.1, "risk_categories": [0.05, 0.2]}
COX = {"horizon": 10, "dropout_rate": 0.1}
COX_PANEL = {"horizon": 10, "dropout_rate": 0.03, "event_rate": 0.35}
TEST_ALONE = {"measures": ["lr_test"]}
LEADING = {"measures": ["lr_test", "auc", "idi", "nri"]}


def normal(n, effect, count=1, **keys):
    stated = {"hazard_ratio" if "horizon" in keys else "effect_size": effect}
    return NORMAL | {"n": n, "marker_count": count} | (stated if effect is not None else {}) | keys


def imputed(ratio, count=1):
    """Each marker is missing, completely at random, in 40% of people."""
    names = [f"marker{j}" for j in range(count)]
    predictors = {"score": {"mean": 0, "sd": 1, "hazard_ratio": 2}}
    predictors |= {n: {"mean": 0, "sd": 1, "hazard_ratio": ratio, "missing": 0.4} for n in names}
    people = {"n": 1000, "risk": 0.2, "loss": 0.2, "predictors": predictors}
    keys = {"cohort": {"synthetic": people, "missing": "chained"}, "markers": names}
    return keys | LEADING | {"horizon": 5, "truth_n": 500_000 if ratio > 1 else 100_000}


def skewed(ratio, term):
    """The marker is lognormal, and related to the score."""
    people = (keys := imputed(1))["cohort"]["synthetic"]
    people["predictors"]["marker0"] |= {"mean": 2, "sd": 3, "distribution": "lognormal"}
    people |= {"correlations": [["score", "marker0", 0.5]]}
    people |= {"effects": {term: ratio}} if ratio > 1 else {}
    return keys | {"markers": [term]} | ({"truth_n": 500_000} if ratio > 1 else TEST_ALONE)


def leaving(ratio, trend):
    """60% are lost, sooner or later with higher risk."""
    keys = imputed(ratio)
    people = keys["cohort"]["synthetic"] | {"n": 1500, "loss": 0.6, "loss_hazard_ratio": trend}
    del people["predictors"]["marker0"]["missing"]
    return keys | {"cohort": {"synthetic": people}}


CASE_COHORT = {"design": "case_cohort", "subcohort_share": 0.1}
DESIGNS = {
    "case-cohort, 10%": CASE_COHORT,
    "case-cohort, 3%": CASE_COHORT | {"subcohort_share": 0.03},
    "case-cohort, 10% in 4 strata": CASE_COHORT | {"design": "stratified_case_cohort", "strata": 4},
    "nested, 2 controls": {"design": "case_control", "controls_per_case": 2},
    "nested, 2 matched controls": {"design": "matched", "controls_per_case": 2, "strata": 5},
}


def sampled(ratio, design, count=1, **keys):
    """About 270 cases among 6,000 people."""
    cohort = {"horizon": 10, "dropout_rate": 0.02, "event_rate": 0.05, "truth_n": 2_000_000}
    return normal(6000, ratio, count, **cohort | design | keys)


# Each family's replicates and settings. Those whose names start with "noise" have no true gain.
FAMILIES = {
    "one marker": (
        4000,
        {
            "effect 0.5, 1400 people": normal(1400, 0.5),
            "effect 0.5, 400 people": normal(400, 0.5),
            "effect 0.2, 2000 people": normal(2000, 0.2),
            "lognormal, 2000 people": normal(
                2000, 0.5, distribution="lognormal", truth_n=2_000_000
            ),
            "binary, 2000 people": normal(
                2000, None, odds_ratio=2.5, distribution="binary", prevalence=0.2
            ),
            "censored, 2500 people, 63% lost": normal(2500, 1.65, **COX),
            "censored, 2500 people, 85% lost": normal(2500, 1.65, **COX | {"dropout_rate": 0.19}),
            "250 matched pairs": normal(10_000, 0.5, design="matched", cases=250),
            "noise, 400 people": normal(400, 0),
            "noise, 2000 people": normal(2000, 0),
        },
    ),
    "4 markers": (
        2000,
        {
            "effect 0.25, 2000 people": normal(2000, 0.25, 4),
            "effect 0.25, 500 people": normal(500, 0.25, 4),
            "noise, 500 people": normal(500, 0, 4),
            "noise, 150 people": normal(150, 0, 4),
        },
    ),
    "10 markers": (
        2000,
        {
            "effect 0.16, 2000 people": normal(2000, 0.16, 10),
            "effect 0.2, 500 people": normal(500, 0.2, 10),
            "noise, 2000 people": normal(2000, 0, 10),
            "noise, lognormal, 300 people": normal(
                300, 0, 10, distribution="lognormal", **TEST_ALONE
            ),
        },
    ),
    "30 or 50 markers": (
        1000,
        {
            "50 of effect 0.08, 2000 people": normal(2000, 0.08, 50),
            "50 of hazard ratio 1.08, 400 people": normal(400, 1.08, 50, **COX_PANEL),
            "noise, 30 in 350 people": normal(350, 0, 30),
            "noise, 50 in 312 people, censored": normal(312, 1, 50, **COX_PANEL),
        },
    ),
    "40% imputed": (
        1000,
        {
            "hazard ratio 1.5, 1000 people": imputed(1.5),
            "noise, 1000 people": imputed(1),
            "noise, a spline, 1000 people": imputed(1)
            | TEST_ALONE
            | {"markers": ["rcs(marker0, 3)"]},
            "noise, skewed, 1000 people": skewed(1, "marker0"),
            "noise, skewed and logged, 1000 people": skewed(1, "log(marker0)"),
            "hazard ratio 1.5, skewed and logged, 1000 people": skewed(1.5, "log(marker0)"),
        },
    ),
    "loss by risk": (
        1000,
        {
            "hazard ratio 1.5, loss rises with risk": leaving(1.5, 1.5),
            "hazard ratio 1.5, loss falls with risk": leaving(1.5, 0.6),
            "noise, loss rises with risk": leaving(1, 1.5),
        },
    ),
    "sampled designs": (
        2000,
        {name: sampled(1.6, design) for name, design in DESIGNS.items()}
        | {f"noise, {name}": sampled(1, design, **TEST_ALONE) for name, design in DESIGNS.items()}
        | {
            f"noise, 5 {shape} in a case-cohort": sampled(
                1, CASE_COHORT, 5, **TEST_ALONE, truth_n=10_000, distribution=shape
            )
            for shape in ("normal", "lognormal")
        },
    ),
    "bootstrap": (
        500,
        {
            "effect 0.5, 500 people": normal(500, 0.5, bootstrap=100, **LEADING),
            "noise, 3 in 500 people": normal(500, 0, 3, bootstrap=100, **LEADING),
        },
    ),
}


def kind_of(name, noise):
    """What a row of results is a rate of, if anything."""
    if name.endswith("_naive_coverage"):
        return "other coverage"
    if name.endswith("_coverage"):
        gain = name.removesuffix("_coverage")
        return "coverage of zero" if noise and ADJUSTED.get(gain) == gain else "coverage"
    if name in ("lr_adjusted_reject", "lr_reject"):
        return "power" if not noise else "other level" if name == "lr_reject" else "level"
    return None


def rates(family, share):
    replicates, settings = FAMILIES[family]
    rows = []
    for setting, keys in settings.items():
        how = {"replicates": round(share * replicates), "workers": 1, "report": False}
        found = recalsim.run({"study": "marker", **keys}, **how).results.set_index("measure")
        count = found.estimate["replicates"] - found.estimate["failures"]
        for name, row in found.iterrows():
            if (kind := kind_of(name, setting.startswith("noise"))) and row.estimate >= 0:
                numbers = f"{100 * row.estimate:.1f}", f"{100 * row.mcse:.2f}", f"{count:.0f}"
                rows.append([family, setting, name.removesuffix("_coverage"), kind, *numbers])
    return pd.DataFrame(rows, columns=COLUMNS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help="all of them by default")
    parser.add_argument("--share", type=float, default=1.0)
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.families) - set(FAMILIES):
        parser.error(f"no such family: {sorted(unknown)}. Choose from {list(FAMILIES)}.")
    for family in arguments.families or FAMILIES:
        describe(found := rates(family, arguments.share))
        if arguments.write:
            write(found, TABLE.with_name("accuracy-markers.csv"))
