"""What real and simulated reports both show. Risks are binned, so that none is a person's own."""

from dataclasses import replace

import numpy as np
import pandas as pd

from recalsim.arrays import Columns
from recalsim.evaluation import Evaluation
from recalsim.evaluation.gains import NAMES, NestedScoring
from recalsim.exhibits import subgroups
from recalsim.methods.nested import BASELINE
from recalsim.metrics.reclassification import mean_risks
from recalsim.report import Exhibits, Figure, drawing, figures


def shared_exhibits(
    rows: pd.DataFrame, scoring: NestedScoring, columns: Columns, note: str
) -> Exhibits:
    """Further measures, subgroups and sites, as a validation of the two models would show them."""
    # A gain's limits go with its adjusted value.
    rows = rows[~(rows["measure"] + "_adjusted").isin(rows["measure"])]
    rows = rows.assign(measure=rows["measure"].str.removesuffix("_adjusted"))
    before = rows["measure"].str.endswith("_baseline")
    gains = rows["measure"].isin(scoring.compared)
    rows = rows.assign(
        model=np.where(before, BASELINE, "with the marker"),
        reference=pd.Series(BASELINE, rows.index).where(gains),
        measure=rows["measure"].str.removesuffix("_baseline"),
    )
    counts = rows[rows["measure"].isin(["n", "events"])].assign(model=BASELINE)
    rows = pd.concat([counts, rows]).sort_values("model", kind="stable").reset_index(drop=True)
    others = replace(
        scoring, measures={k: m for k, m in scoring.measures.items() if k not in NAMES}
    )
    yield from subgroups.further_measures(rows, others, (), note)
    yield from subgroups.differences(rows, others, "Other differences", note)
    yield from subgroups.by_subgroup(rows, scoring, *scoring.divide(columns), note)


def risk_exhibits(found: Evaluation, whose: str) -> list[Figure]:
    both = list(found.predictions.values())
    outcome, old, new = both[0].outcome, both[0].risk, both[1].risk
    bins = int(np.clip(np.sqrt(min(outcome.events, outcome.n - outcome.events)), 10, 40))
    highest = max(np.quantile(risks[outcome.cases], 0.99) for risks in (old, new))
    edges = np.linspace(0, min(1.0, np.ceil(highest * 50 + 1e-9) / 50), bins + 1)
    old, new = np.minimum(old, edges[-1]), np.minimum(new, edges[-1])
    parts = []
    for group, weights in ("events", outcome.case_weights), ("non-events", outcome.control_weights):
        shares = np.histogram2d(old, new, [edges, edges], weights=weights / weights.sum())[0]
        i, j = np.nonzero(shares)
        cells = {"old": i, "new": j}
        parts.append(pd.DataFrame({"group": group, **cells, "share": shares[i, j]}))
    table, cuts = pd.concat(parts, ignore_index=True), found.cuts
    means = [[part.estimate for part in mean_risks(p)] for p in both]
    note = f"{whose} The last bin holds any higher risks."
    return [
        Figure(
            "risk_distributions",
            "Predicted risk in events and non-events",
            drawing(lambda: figures.distributions.old_and_new, table, edges, means),
            f"Dashed lines are the means, whose gap is the discrimination slope. {note}",
        ),
        Figure(
            "old_against_new",
            "Risk with the marker against risk without it",
            drawing(lambda: figures.distributions.old_against_new, table, edges, cuts),
            "A useful marker moves events above the diagonal and non-events below it. Dotted lines "
            f"are the cuts of the risk categories. {note}",
        ),
    ]
