"""Binned risks for the figures. A report holds aggregates, and never a person's own risks."""

import numpy as np
import pandas as pd

from recalsim.metrics.reclassification import mean_risks
from recalsim.report import Figure
from recalsim.report.figures import drawing
from recalsim.studies.marker.gains import Comparison


def risk_exhibits(comparison: Comparison, whose: str) -> list[Figure]:
    outcome, old, new = comparison.outcome, comparison.old.risk, comparison.new.risk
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
    table, cuts = pd.concat(parts, ignore_index=True), comparison.cuts
    means = [[part.estimate for part in mean_risks(p)] for p in (comparison.old, comparison.new)]
    note = f"{whose} The last bin holds any higher risks."
    return [
        Figure(
            "risk_distributions",
            "Predicted risk in events and non-events",
            drawing("marker", "risk_distributions", table, edges, means),
            f"Dashed lines are the means, whose gap is the discrimination slope. {note}",
        ),
        Figure(
            "old_against_new",
            "Risk with the marker against risk without it",
            drawing("marker", "old_against_new", table, edges, cuts),
            "A useful marker moves events above the diagonal and non-events below it. Dotted lines "
            f"are the cuts of the risk categories. {note}",
        ),
    ]
