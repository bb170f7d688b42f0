"""One scan, of real or synthetic people: a row for each marker, and the gain from a panel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recalsim.arrays import Factor, Floats, floats
from recalsim.cohorts import EVENT, Cohort, Imputed
from recalsim.cohorts.censored import Censored, beyond_limits
from recalsim.cohorts.matched import of_mates
from recalsim.errors import EstimationError, InputError, under
from recalsim.evaluation import Evaluation, evaluate
from recalsim.evaluation.gains import flat
from recalsim.evaluation.pooling import pool_scores
from recalsim.evaluation.resampling import KFold, possible_folds
from recalsim.evaluation.scoring import Scoring
from recalsim.evaluation.support import Offer, choose_measures
from recalsim.expressions import Expression
from recalsim.methods.nested import BASELINE, EXTENDED, NestedTerms
from recalsim.methods.scan import CHOSEN, SCANNED, Baseline, BestPanel, InSets, q_values
from recalsim.metrics import MEASURES, Estimate, Quantity
from recalsim.metrics.quantities import Scores
from recalsim.models import Terms
from recalsim.progress import counted, step
from recalsim.studies.marker.scan_settings import Scan
from recalsim.studies.marker.sets import matched_sets
from recalsim.studies.marker.settings import OFFER

_OFFER = Offer(("auc", "concordance", "brier", "net_benefit"), OFFER.has)
_QUANTITIES = {**MEASURES["lr_test"].comparisons, "ratio_per_sd": Quantity("", scale="log")}


@dataclass(frozen=True, eq=False)
class Scanned:
    rows: dict[str, Scores]
    causes: dict[str, str]
    """Why a marker has no row."""
    found: list[str]
    """Strongest first."""
    gains: Scores
    failures: list[str]
    """Of the panel."""


@dataclass(frozen=True, eq=False)
class Scanner:
    base: Terms
    markers: Mapping[str, Expression]
    rate: float
    most: int
    folds: int
    scoring: Scoring
    sets: str | None = None
    """The column of matched sets, which hold no risks and so give no panel."""

    @classmethod
    def of(
        cls,
        scenario: Scan,
        baseline: Sequence[Expression],
        markers: Mapping[str, Expression],
        cohort: Cohort,
        weighted: bool,
    ) -> "Scanner":
        with under("terms"):
            base = Terms.learn(baseline, cohort.columns)
        outcome = [cohort.kind, *["weighted"] * weighted]
        measures = choose_measures(scenario.measures, _OFFER, [outcome], ["truth"])
        measures.pop("lr_test", None)
        risk = cohort.outcome(scenario.horizon).risk.estimate
        scoring = scenario.scoring(measures, cohort.kind, risk, pairs=[(EXTENDED, BASELINE)])
        most = scenario.panel_size if measures else 0
        return cls(base, markers, scenario.false_discovery_rate, most, scenario.folds, scoring)

    @property
    def panel(self) -> BestPanel:
        return BestPanel(self.base, list(self.markers), self.rate, self.most)

    def measured(self, people: Imputed) -> tuple[Imputed, dict[str, str]]:
        """Those with any marker, with a column for each; and why some columns are empty."""
        cohort, recorded = people.completed[0], people.recorded
        others = np.column_stack([np.ones(len(cohort)), cohort.matrix(self.base)])
        columns, causes, some = {}, {}, np.zeros(len(cohort), dtype=bool)
        for name in counted(self.markers, "Preparing marker"):
            try:
                values = _values(self.markers[name], recorded, others, self.sets)
            except (EstimationError, InputError) as error:
                values, causes[name] = np.full(len(cohort), np.nan), error.cause
            columns[SCANNED + name] = values
            some |= ~np.isnan(values)
        if not some.any():
            name, cause = next(iter(causes.items()), (next(iter(self.markers)), "it is empty."))
            raise EstimationError(f'no marker can be used. As for "{name}": {cause}')
        idle = {n for term in self.markers.values() for n in term.names} - set(self.base.inputs)
        idle -= set(getattr(people.imputer, "names", ()))

        def with_markers(one: Cohort) -> Cohort:
            own = {name: column for name, column in one.columns.items() if name not in idle}
            one = replace(one, columns=own | columns)
            return one if some.all() else one.take(some)

        return people.map(with_markers), causes

    def __call__(self, people: Imputed, causes: Mapping[str, str], seed: Any) -> Scanned:
        """Both as `measured` gives them."""
        each, rows, causes = list(map(self._baseline, people.completed)), {}, dict(causes)
        for name in counted([name for name in self.markers if name not in causes], "Marker"):
            values = floats(people.recorded.columns[SCANNED + name])  # type: ignore[arg-type]
            try:
                rows[name] = pool_scores([one.test(name, values) for one in each], _QUANTITIES)
            except EstimationError as error:
                causes[name] = error.cause
        # With weights, the plain test fails in the far tail.
        weighted = isinstance(each[0], Baseline) and each[0].side.fit.weighted
        tests = {"lr_q": "lr_adjusted_p" if weighted else "lr_p", "lr_adjusted_q": "lr_adjusted_p"}
        for key, test in tests.items():
            p = floats([row[test].estimate for row in rows.values()])
            for row, q in zip(rows.values(), q_values(p).tolist(), strict=True):
                row[key] = Estimate(q)
        found = [name for name, row in rows.items() if row["lr_adjusted_q"].estimate <= self.rate]
        found.sort(key=lambda name: -rows[name]["lr_adjusted_chi2"].estimate)
        if not self.most:
            return Scanned(rows, causes, found, {}, [])
        try:
            panels = self._cross_validated(people, seed)
        except EstimationError as error:
            return Scanned(rows, causes, found, {}, [error.cause])
        gains = flat(panels)
        shares = {n: gains.pop(CHOSEN + n) for n in self.markers if CHOSEN + n in gains}
        for name in shares.keys() & rows.keys():
            rows[name]["panel_share"] = shares[name]
        gains |= (
            {"panel_markers": Estimate(sum(e.estimate for e in shares.values()))} if shares else {}
        )
        failures = [f"{measure}: {cause}" for (_, measure), cause in panels.failures.items()]
        failures += [f"in a fold: {c}" for lost in panels.lost_folds.values() for c in lost]
        return Scanned(rows, causes, found, gains, list(dict.fromkeys(failures)))

    def _baseline(self, cohort: Cohort) -> Baseline | InSets:
        if self.sets is None:
            return Baseline.of(cohort, self.base)
        labels = matched_sets(cohort, self.sets)[0]
        return InSets(cohort.matrix(self.base), self.base.names, cohort.event == EVENT, labels)

    def _cross_validated(self, people: Imputed, seed: Any) -> Evaluation:
        if possible_folds(people.recorded.outcome(self.scoring.horizon), self.folds) < self.folds:
            raise EstimationError(f"there are too few events, or others, for {self.folds} folds.")
        plain = NestedTerms(self.base, self.base).methods[BASELINE]
        methods = {BASELINE: plain, EXTENDED: self.panel}
        with step("Choosing a panel in each fold"):
            return evaluate(people, methods, self.scoring, KFold(self.folds), seed=seed)


def _values(term: Expression, cohort: Cohort, others: Floats, sets: str | None) -> Floats:
    """A value beyond a limit is that to be expected from the baseline terms, blind to outcome."""
    columns = {name: cohort.columns[name] for name in term.names}
    for name, beyond in beyond_limits(cohort, term.names).items():
        censored, filled = Censored.of(cohort, name), np.array(columns[name])
        known = np.column_stack([others, of_mates(cohort, name, sets)]) if sets else others
        filled[censored.hidden] = censored.within(censored.regression(known), known)
        columns[name] = np.where(beyond, filled, columns[name])  # type: ignore[arg-type]
    if term.name and not isinstance(column := columns[term.name], Factor):
        return column
    terms = Terms.learn([term], columns)
    if len(terms.names) != 1:
        raise EstimationError("it is not one column of numbers, or of two levels.")
    return floats(terms.matrix(columns)[:, 0])
