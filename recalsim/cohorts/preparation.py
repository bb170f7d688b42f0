"""From a file to the people analysed: eligibility, outcome, assumptions and missing values."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace

import numpy as np
import pyarrow as pa

from recalsim.arrays import Column, Factor, Flags, among
from recalsim.cohorts import outcome_checks, unknown_outcomes, value_checks
from recalsim.cohorts.assayed import ELIGIBLE, Assayed, standing_for_all
from recalsim.cohorts.assumptions import Assumed
from recalsim.cohorts.cohort import Cohort
from recalsim.cohorts.column_names import other_columns, predictor_names, setting_names
from recalsim.cohorts.columns import Source
from recalsim.cohorts.eligibility import Frame, kept_by
from recalsim.cohorts.filling import Filling, counts_text
from recalsim.cohorts.imputation import Chained
from recalsim.cohorts.limits import SUBSTITUTES, Limits
from recalsim.cohorts.needs import Need, for_users, gaps_in, models_of
from recalsim.cohorts.outcome_columns import read_event, read_time, to_the_horizon
from recalsim.cohorts.prepared import Predictors, PreparedCohort, Step
from recalsim.cohorts.reference_table import ReferenceTable
from recalsim.cohorts.repeats import check_later_rows, people_of
from recalsim.cohorts.sample_checks import Unsampled
from recalsim.cohorts.settings import CohortFile, Eligibility, PredictorFile
from recalsim.cohorts.weights import describe_weights, read_weights
from recalsim.columns.held import AS_HELD
from recalsim.columns.levels import as_numbers, without_unused
from recalsim.doubts import current, thinned
from recalsim.errors import InputError, under
from recalsim.models.model import EVERY_COLUMN, Model


def read_predictors(settings: PredictorFile, needs: Mapping[str, Need], seed: int) -> Predictors:
    import pandas as pd

    if EVERY_COLUMN in needs:
        raise InputError("a function does not say which columns it needs.", 'List its "inputs".')
    frame, names = settings.file.source, predictor_names(settings, needs)
    everything = not (names and isinstance(frame, pd.DataFrame))
    source = Source(settings, names, optional=_kept(needs), everything=everything)
    how = settings.beyond_limits if settings.beyond_limits in SUBSTITUTES else "limit"
    columns, models = _columns(Limits(source, how), needs, seed), models_of(needs, {})
    value_checks.rule_out_impossible(source, columns, models)
    for name, rows in source.impossible.items():
        source.doubt(f"{len(rows):,} impossible values of {name} were read as missing.")
        for held in (columns, source.measured):
            if isinstance(column := held.get(name), np.ndarray):
                held[name] = np.where(np.isin(source.rows, rows), np.nan, column)
    value_checks.check_values(source)
    value_checks.check_labels(source, columns, models)
    columns = value_checks.assumed_by(source, models) | columns
    value_checks.check_scope(source, columns, models)
    if not isinstance(frame, pd.DataFrame):
        table = pa.table(list(source.table.columns.values()), list(map(str, source.table.columns)))
        kept = {kind: pd.ArrowDtype(kind) for kind in (pa.int64(), pa.string())}
        frame = table.to_pandas(types_mapper=kept.get)
        frame.columns = pd.Index(source.table.header)
    return Predictors(frame, columns, source.notes)


def _kept(needs: Mapping[str, Need]) -> list[str]:
    """What the models assume, which a file may contradict."""
    return [name for model in models_of(needs, {}).values() for name in model.description.assumed]


class Preparation:
    """The steps, each of which may remove people and says so. Generated people have no `models`."""

    def __init__(
        self,
        settings: CohortFile,
        needs: Mapping[str, Need],
        seed: int,
        horizon: float | None,
        models: Mapping[str, Model] | None,
        assayed: Assayed | None = None,
    ) -> None:
        self.assayed = assayed
        self.settings, self.seed, self.horizon, self.models = settings, seed, horizon, models
        every = EVERY_COLUMN in needs
        self.for_users = for_users(needs)
        needs = {name: need for name, need in needs.items() if name != EVERY_COLUMN}
        self.needs = dict(needs)
        if settings.missing.method == "reference":
            self.needs |= {n: Need(required=False) for n in settings.missing.by if n not in needs}
        self.required = [name for name, need in self.needs.items() if need.required]
        names = dict(setting_names(settings)) | predictor_names(settings, needs)
        names |= dict.fromkeys(assayed.names if assayed else (), ())
        self.spare = other_columns(settings, names, self.needs) if every else []
        codes = [n for n, need in needs.items() if need.labels]
        codes += filter(None, [settings.id, *(assayed.names if assayed else ())])
        names |= dict.fromkeys(self.spare, ())
        self.source = Source(
            settings, names, optional=_kept(needs), people=not settings.id, codes=codes
        )
        self.limits = Limits(self.source, settings.beyond_limits)
        designed, markers = (assayed.designed, assayed.markers) if assayed else (False, None)
        self.unsampled = Unsampled(self.source, settings, markers, models is None or designed)
        self.steps = [Step("In the file", 0, len(self.source.rows))]

    def run(self) -> PreparedCohort:
        frame, whole = self._frame(), copy(self.source)
        for index, rule in enumerate(self.settings.eligibility):
            with under("eligibility", index):
                self._apply(rule)
        if self.settings.eligibility:
            everyone, left = self.steps[0].remaining, self.steps[-1].remaining
            counted = self.settings.counted
            self.source.note(f"Of {everyone:,} {counted} in the file, {left:,} were eligible.")
            if self.settings.id and self.settings.time:
                check_later_rows(whole, self.source, self.settings)
        sample = eligible = self._with_outcome()
        chosen = None
        if frame:
            frame.design.strata_of(self.source)  # the eligible may have no gaps in them
            sample, chosen = frame.sample(eligible, self.source.rows)
            self.spare += [ELIGIBLE]
        elif self.assayed:
            sample, chosen = self.assayed.sample(self.source, eligible, self.required)
        if scanned := [name for name, need in self.needs.items() if need.scanned]:
            self.source.forget(scanned)  # before each step below copies them
        if self.assayed and chosen is not None:
            sample = sample if chosen.all() else self._without(sample, "Not sampled", ~chosen)
            self.spare += [name for name in self.assayed.names if name not in self.required]
        filling = Filling(self.source, self.settings, self.needs, self.seed, self._sets)
        with under("missing"):
            imputer = filling.imputer(sample)
            filled = imputer.apply(sample) if isinstance(imputer, ReferenceTable) else sample
            imputed = imputer.names if isinstance(imputer, Chained) else ()
            unfilled = [name for name in self.required if name not in imputed]
        self.unsampled.check(filled, self.needs, unfilled)
        with under("missing"):
            incomplete = self._complete_cases(sample, filled, unfilled)
            incomplete = standing_for_all(self.source, sample, incomplete)
            imputer = filling.within_limits(imputer, incomplete)
            imputations = filling.impute(incomplete, imputer)
        if self.settings.weights:
            describe_weights(self.source, self.settings.weights, incomplete)
        return PreparedCohort(
            self.settings.file.name,
            imputations,
            incomplete,
            eligible,
            self.source.rows,
            self.steps,
            self.source.notes,
            imputer,
            _assumed(self.settings, self.needs),
            self.spare,
            None if self.models is None else self.settings,
            self.source.identities(self.settings.id) if self.settings.id else None,
        )

    @property
    def _sets(self) -> str | None:
        return self.assayed.sets if self.assayed else None

    def _remove(self, step: str, goes: Flags) -> None:
        if goes.all():
            cause = f'nobody is left after the step "{step}".'
            raise InputError(cause, "Check the rule, and the column's unit and codes.")
        self.source.keep(~goes)
        self.steps.append(Step(step, int(goes.sum()), len(self.source.rows)))

    def _frame(self) -> Frame | None:
        """If people may have been left out since the sample was drawn."""
        design, rules = self.assayed, self.settings.eligibility
        if not (design and design.designed and (rules or design.cohort_size)) or design.sets:
            return None
        read = design if rules else replace(design, markers=())
        frame = Frame(self.limits, self.settings, read, self.required)
        if frame.later:
            self.source.note("The sample is taken to have been drawn before eligibility was known.")
        return frame if frame.later or design.cohort_size else None

    def _apply(self, rule: Eligibility) -> None:
        kept = kept_by(rule, self.limits)
        expression, goes = rule.keep or rule.exclude, kept == 0
        if expression is None:
            self.unsampled.check_rule(str(rule.recorded), goes)
            self._remove(rule.label or f"{rule.recorded} not recorded", goes)
            return
        if not self.unsampled.off and not self.settings.weights:
            unknown_outcomes.check_rule(self.limits, self.settings, rule)
        self._remove(rule.label or (f"Not {expression}" if rule.keep else str(expression)), goes)
        if (unknown := np.isnan(kept[~goes])).any():
            self.unsampled.check_rule(min(expression.names), unknown)
            if count := self.limits.hidden(expression, unknown):
                self.source.doubt(
                    f"{_people(count)} left out since a value beyond a limit of detection does not "
                    f"show whether {expression}. To keep them, drop that end of the rule."
                )
            self._remove(f"Unknown whether {expression}", unknown)

    def _with_outcome(self) -> Cohort:
        source, follow_up = self.source, self.settings.time
        event = read_event(source, self.settings.event)
        source.measured.clear()  # a column that only a rule uses may hold any code
        time = read_time(source, follow_up) if follow_up else None
        if (unknown := unknown_outcomes.unknown_in(event, time)).any():
            if self.models is not None:
                unknown_outcomes.check_unknown(source, self.settings, event, time)
            self._remove("Outcome or follow-up missing", unknown)
            source.note(f"{_people(unknown.sum())} left out for a missing outcome or follow-up.")
            event, time = event[~unknown], among(time, ~unknown)
        if time is not None and self.horizon and self.models is not None:
            for horizon in current().horizons or [self.horizon]:
                time = to_the_horizon(source, time, event, horizon)
        weights = None
        if name := self.settings.weights:
            with under("weights"):
                weights = read_weights(source, name)
            if not (stays := weights > 0).all():
                self._remove("A weight of 0", ~stays)
                event, time, weights = event[stays], among(time, stays), weights[stays]
        columns = _columns(self.limits, self.needs, self.seed)
        bounds = [name for name in columns if name not in self.needs]
        cohort = Cohort(columns, time, event, survey_weights=weights)
        if self.models is not None:
            cohort = self._checked(cohort, self.models)
        for name in self.spare:
            with suppress(InputError):  # most likely, nobody wants it
                cohort = cohort.with_columns({name: source.column(name, Need())})
        if self.for_users:
            own = {n: column for n, column in cohort.columns.items() if n not in bounds}
            held = {AS_HELD + n: source.as_held(n, column) for n, column in own.items()}
            twins = {name: twin for name, twin in held.items() if twin}
            self.spare += twins
            cohort = cohort.with_columns(twins)
        self.spare += bounds
        return cohort

    def _checked(self, cohort: Cohort, models: Mapping[str, Model]) -> Cohort:
        source, settings = self.source, self.settings
        value_checks.rule_out_impossible(source, cohort.columns, models)
        for name, rows in source.impossible.items():
            if (goes := np.isin(source.rows, rows)).any():
                source.doubt(f"{_people(goes.sum())} left out for an impossible value of {name}.")
                cohort = self._without(cohort, f"{name} impossible", goes)
        person = None if self._sets else people_of(source, cohort, settings)  # they may serve twice
        if person is not None and settings.repeats == "first":
            later = np.ones(len(person), dtype=bool)
            later[np.unique(person, return_index=True)[1]] = False
            source.note(f"Only each person's first row was used, and not {later.sum():,} others.")
            cohort, person = self._without(cohort, "A person's later rows", later), None
        value_checks.check_values(source, (settings.time and settings.time.column) or "")
        source.measured.clear()  # or each later step would copy them
        outcome_checks.check_event(source, cohort, settings.event)
        if settings.time:
            outcome_checks.check_time(source, cohort, settings.time, self.horizon, models)
            outcome_checks.check_causes(source, cohort, settings.event, models)
        risks = [name for name, need in self.needs.items() if need.kind == "risk"]
        compared = {name: cohort.columns[name] for name in self.required if name not in risks}
        value_checks.compare_with_other_files(source, compared)
        value_checks.check_labels(source, compared, models)
        columns = {**value_checks.assumed_by(source, models), **cohort.columns}
        value_checks.check_scope(source, columns, models, event := settings.event.column)
        some = cohort.take(thinned(len(cohort)))
        scores = {name: as_numbers(some.columns[name], name) for name in risks}
        for name, model in models.items():
            if model.writable:  # a user's function is called only to be scored
                with suppress(InputError):  # the study reports it, under the model's key
                    scores[name] = model.score(some.columns, self.horizon)
                    value_checks.check_swapped(source, some, model, self.horizon)
                    if settings.time and self.horizon and not self.assayed:
                        how = settings.time, self.horizon, name, model
                        outcome_checks.check_level(source, some, *how)
        for name, score in scores.items():
            value_checks.check_direction(source, name, score, some.event == 1, event)
        return replace(cohort, person=person)

    def _without(self, cohort: Cohort, step: str, goes: Flags) -> Cohort:
        self._remove(step, goes)
        return _without_unused(cohort.take(~goes), self.needs)

    def _complete_cases(self, cohort: Cohort, filled: Cohort, names: Sequence[str]) -> Cohort:
        """Those of `cohort` who have no gap in these columns of `filled`."""
        gaps = gaps_in(filled.columns, {name: self.needs[name] for name in names})
        if not gaps:
            return cohort
        stays = np.ones(len(cohort), dtype=bool)
        for name, gap in gaps.items():
            if gap.all():
                remedy = 'Remove the column from the file, and give it a value under "assume".'
                raise self.source.refuse(f'column "{name}" has no values.', remedy)
            self._remove(f"{name} missing", gap[stays])
            stays &= ~gap
        self.source.note(
            f"{_people((~stays).sum())} left out for missing values ({counts_text(gaps)}), "
            f"which leaves {stays.sum():,}."
        )
        return _without_unused(cohort.take(stays), self.needs)


def _assumed(settings: PredictorFile, needs: Mapping[str, Need]) -> list[Assumed]:
    return [Assumed(n, given, needs[n]) for n, given in settings.assume.items() if n in needs]


def _columns(limits: Limits, needs: Mapping[str, Need], seed: int) -> dict[str, Column]:
    source, columns, found = limits.source, {}, dict[str, Column]()
    for assumed in _assumed(source.settings, needs):
        rng = np.random.default_rng([seed, 0, *assumed.name.encode()])
        with under("assume", assumed.name):
            columns[assumed.name] = assumed.column(len(source.rows), rng)
        source.note(assumed.note)
    for name, need in needs.items():
        found |= {name: columns[name]} if name in columns else limits.columns(name, need)
    return found


def _without_unused(cohort: Cohort, needs: Mapping[str, Need]) -> Cohort:
    """A level that only the excluded had would be a column of zeros in a fit."""
    columns = {
        name: without_unused(column)
        if isinstance(column, Factor) and not needs.get(name, Need()).levels
        else column
        for name, column in cohort.columns.items()
    }
    return replace(cohort, columns=columns)


def _people(count: int) -> str:
    return "1 person was" if count == 1 else f"{count:,} people were"
