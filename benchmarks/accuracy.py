"""The level of each default test and the coverage of each default interval, under a true model.

    python benchmarks/accuracy.py [--replicates N] [--write [PAGE]]

Prints Markdown tables. `--write` puts them between the marks in docs/accuracy.md, or in
another copy of that page.
"""

import argparse
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit

from recalsim.errors import EstimationError
from recalsim.metrics import (
    MEASURES,
    Estimate,
    Options,
    Outcome,
    Prediction,
    Ranking,
    random_effects,
)
from recalsim.metrics.calibration import observed_and_expected
from recalsim.metrics.curve import smooth_curve

PAGE = Path(__file__).parent.parent / "docs" / "accuracy.md"
LEVEL, COVERAGE = (3.5, 6.5), (93.0, 97.0)
TRUTH_ROWS = 2_000_000
OPTIONS = Options(threshold=0.2, risk_categories=(0.1, 0.3))
KNOWN = {"oe_ratio": 1, "calibration_slope": 1, "calibration_intercept": 0}
KNOWN |= dict.fromkeys(["ici", "e50", "e90"], 0)
CALIBRATION_TESTS = ["gnd_loglog_p", "hl_adjusted_p", "spiegelhalter_p"]
CUSTOMARY_TESTS = ["gnd_p", "hl_p"]


@dataclass(frozen=True)
class Setting:
    kind: str
    n: int
    loss: float = 0.0
    """The share who would be lost before the horizon, had they no event."""

    @property
    def key(self):
        return self.n, round(100 * self.loss), len(self.kind)

    @property
    def label(self):
        censoring = {0: "", 0.1: ", light", 0.6: ", heavy"}[self.loss]
        return f"{self.kind.capitalize()}{censoring}, {self.n:,}"


SETTINGS = [
    *(
        Setting(kind, n, loss)
        for kind in ("censored", "competing")
        for loss in (0.1, 0.6)
        for n in (500, 5000)
    ),
    Setting("binary", 500),
    Setting("binary", 5000),
]


def draw(setting, n, rng):
    """A cohort with its true model, and two wrong ones that are as good as each other."""
    a, b, c = rng.normal(size=(3, n))
    lp = 0.6 * (a + b)
    scores = [lp, 0.9 * a + 0.3 * b, 0.3 * a + 0.9 * b]
    if setting.kind == "binary":
        risks = [expit(score - 1.5) for score in scores]
        outcome = Outcome(None, rng.random(n) < risks[0], None)
        return [Prediction(Ranking(outcome, risk), risk) for risk in risks]
    rival = 0.2 * np.exp(0.4 * c) if setting.kind == "competing" else 0.0
    hazards = [0.2 * np.exp(score) for score in scores]
    risks = [hazard / (hazard + rival) * -np.expm1(-hazard - rival) for hazard in hazards]
    first = rng.exponential(size=n) / (hazards[0] + rival)
    cause = np.where(rng.random(n) * (hazards[0] + rival) < hazards[0], 1, 2)
    leaves = np.minimum(rng.exponential(size=n) / -np.log1p(-setting.loss), 1.0)
    time = np.minimum(first, leaves)
    order = time.argsort()
    outcome = Outcome(time[order], (cause * (first <= leaves))[order], 1.0)
    return [Prediction(Ranking(outcome, risk[order]), risk[order]) for risk in risks]


def score(true, wrong, twin):
    """Every estimate by name, and the p-value of every test whose null hypothesis holds."""
    estimates, pvalues, failed = {}, {}, set()
    for name, measure in MEASURES.items():
        if true.outcome.kind not in measure.kinds:
            continue
        try:
            if measure.score:
                estimates |= measure.score(true, OPTIONS)
            if name == "ici":
                distances = measure.score(wrong, OPTIONS).items()
                estimates |= {f"{key} (wrong model)": value for key, value in distances}
            if measure.compare:
                estimates |= measure.compare(true, wrong, OPTIONS)
                if any(name.endswith("_p") for name in measure.comparison_names):
                    equals = measure.compare(twin, wrong, OPTIONS)
                    pvalues |= {k: v.estimate for k, v in equals.items() if k.endswith("_p")}
        except EstimationError:
            failed.add(name)
    tests = [name for name in CALIBRATION_TESTS + CUSTOMARY_TESTS if name in estimates]
    return estimates, {name: estimates[name].estimate for name in tests} | pvalues, failed


def simulate(setting, replicates, truth_rows=TRUTH_ROWS):
    """Rejection and coverage in percent, by name, and some counts."""
    truth, _, _ = score(*draw(setting, truth_rows, np.random.default_rng([0, *setting.key])))
    truth |= {name: Estimate(value) for name, value in KNOWN.items()}
    rejected, covered, events, failures = defaultdict(list), defaultdict(list), [], 0
    for replicate in range(1, replicates + 1):
        models = draw(setting, setting.n, np.random.default_rng([replicate, *setting.key]))
        estimates, pvalues, failed = score(*models)
        events.append(models[0].outcome.events)
        failures += bool(failed)
        for name, pvalue in pvalues.items():
            rejected[name].append(pvalue < 0.05)
        for name, value in estimates.items():
            if np.isfinite(value.lower):
                covered[name].append(value.lower <= truth[name].estimate <= value.upper)
    levels, coverage = ({k: 100 * np.mean(v) for k, v in d.items()} for d in (rejected, covered))
    return levels, coverage, {"Mean events": np.mean(events), "Replicates with a failure": failures}


def pointwise(setting, replicates):
    """Coverage of the smooth curve's band, and of the observed risk in the outer tenths."""
    covered = defaultdict(list)
    for replicate in range(1, replicates + 1):
        true = draw(setting, setting.n, np.random.default_rng([replicate, *setting.key]))[0]
        band, groups = smooth_curve(true).band(3), true.table(min_events=0)
        inside = (band.lower <= band.predicted) & (band.predicted <= band.upper)
        for place, flag in zip(["1st centile", "middle", "99th centile"], inside, strict=True):
            covered[f"Band, {place}"].append(flag)
        for place, group in [("lowest", groups[0]), ("highest", groups[-1])]:
            if group.followed:  # a row without limits counts as a miss
                flag = group.observed.lower <= group.mean_risk <= group.observed.upper
                covered[f"Observed risk, {place} tenth"].append(flag)
    return {name: 100 * np.mean(flags) for name, flags in covered.items()}


def pooling(sites, tau, replicates):
    """Coverage of pooled O/E, where each site's true log O/E is normal with this spread."""
    setting, average, new_site = Setting("censored", 1000, 0.6), [], []
    for replicate in range(1, replicates + 1):
        rng = np.random.default_rng([replicate, sites, round(100 * tau)])
        *truths, new = np.exp(rng.normal(0, tau, sites + 1))
        ratios = [observed_and_expected(draw(setting, setting.n, rng)[0]).ratio for _ in truths]
        estimates, errors = np.array([(r.estimate, r.se) for r in ratios]).T * truths
        fit = random_effects(estimates, errors, scale="log")
        average.append(fit.mean.lower <= 1 <= fit.mean.upper)
        new_site.append(fit.prediction_lower <= new <= fit.prediction_upper)
    return 100 * np.mean(average), 100 * np.mean(new_site)


def table(title, columns, names, cell):
    rows = [[title, *(setting.label for setting in SETTINGS)], ["---"] + ["--:"] * len(SETTINGS)]
    for name in names:
        label = name if name[0].isupper() else re.sub(r"^\w+", r"`\g<0>`", name)
        rows.append([label, *(cell(column[name]) if name in column else "" for column in columns)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def marking(limits):
    return lambda x: f"{x:.1f}" if limits[0] <= round(x, 1) <= limits[1] else f"**{x:.1f}**"


def tables(replicates):
    levels, coverage, counts = zip(*(simulate(s, replicates) for s in SETTINGS), strict=True)
    tests, intervals = (
        dict.fromkeys(k for c in columns for k in c) for columns in (levels, coverage)
    )
    default = [name for name in tests if name not in CUSTOMARY_TESTS]
    error = 100 * np.sqrt(0.05 * 0.95 / replicates)
    return "\n".join(
        [
            f"{replicates:,} replicates of each column; Monte Carlo error {error:.1f} points.\n",
            table("Cohort", counts, counts[0], "{:,.0f}".format),
            table("Level of default tests, %", levels, default, marking(LEVEL)),
            table("Level of customary tests, %", levels, CUSTOMARY_TESTS, marking(LEVEL)),
            table("Coverage, %", coverage, intervals, marking(COVERAGE)),
        ]
    )


def further_tables(replicates):
    points = [pointwise(setting, replicates) for setting in SETTINGS]
    mark = marking(COVERAGE)
    lines = ["| Sites | Spread of log O/E | Average, % | At a new site, % |", "| --: " * 4 + "|"]
    for sites, tau in [(5, 0.1), (5, 0.3), (15, 0.1), (15, 0.3)]:
        cells = [sites, tau, *map(mark, pooling(sites, tau, replicates))]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join([table("Pointwise coverage, %", points, points[0], mark), *lines, ""])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=4000)
    parser.add_argument("--write", nargs="?", type=Path, const=PAGE, metavar="PAGE")
    arguments = parser.parse_args()
    text = f"{tables(arguments.replicates)}\n{further_tables(arguments.replicates)}"
    print(text)
    if page := arguments.write:
        marks = r"(?s)(?<=<!-- accuracy.py -->\n).*(?=<!-- end of accuracy.py -->)"
        page.write_text(re.sub(marks, lambda _: text, page.read_text("utf-8")), "utf-8")
