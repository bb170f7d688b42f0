"""From a variant's settings to its method, refusing whatever cannot be made."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recalsim.arrays import Floats
from recalsim.cohorts import PreparedCohort
from recalsim.errors import InputError, Key, quoted, suggest, under
from recalsim.methods.method import ORACLE, Fixed, Method
from recalsim.methods.parts import Refit, parts_of, require_parts
from recalsim.methods.swaps import Origin, Swap
from recalsim.methods.updating import Update
from recalsim.models import Competing, Model, RiskModel, Terms
from recalsim.models.terms import ByTerm, by_column, units
from recalsim.populations.parametric import Parametric
from recalsim.populations.population import Population
from recalsim.report.numbers import signed
from recalsim.studies.recalibration.settings import Recalibration, Variant, with_defaults
from recalsim.words import term


@dataclass(frozen=True, eq=False)
class Transport:
    """One move. `like` is the source model, or has the terms of the one to be fitted."""

    source: str
    target: str
    like: Model
    fitted: bool

    @property
    def stays(self) -> bool:
        """Whether the source is fitted to the people who score it."""
        return self.fitted and self.source == self.target

    @property
    def method(self) -> Method:
        """What gives the source's model."""
        return (
            Swap(self.like, self.source, self.source, self.source)
            if self.fitted
            else Fixed(self.like)
        )


def knows_truth(cohort: PreparedCohort | Population) -> bool:
    return isinstance(cohort, Population) and cohort.knows_truth


def variants(scenario: Recalibration) -> Iterator[tuple[Key, str, Variant]]:
    """With the place of each in the file. ORACLE is always among them."""
    # A given model is there to be put to use; its parts are swapped only on request.
    standard = ("SCM", "BASELINE", "SLOPE") if scenario.models else ("SELF", "SCM", "CM", "C")
    listed = scenario.variants or [{name: Variant()} for name in standard]
    if not any("ORACLE" in item for item in listed):
        listed = [*listed, {"ORACLE": Variant()}]
    for position, item in enumerate(listed):
        ((name, variant),) = item.items()
        with under(*(key := ("variants", position, name))):
            variant = with_defaults(name, variant)
        yield key, name, variant


@dataclass(frozen=True)
class MethodMaker:
    """Makes the methods of one transport."""

    scenario: Recalibration
    cohorts: Mapping[str, PreparedCohort | Population]
    route: Transport
    per: Mapping[str, float | None]

    def method(self, name: str, variant: Variant) -> Method | None:
        """None for ORACLE where the target's truth is not known."""
        if name == "ORACLE":
            return ORACLE if knows_truth(self.cohorts[self.route.target]) else None
        if variant.remedy:
            return self._update(variant)
        parts = variant.baseline, variant.coefficients, variant.means
        if not self.route.fitted and parts == ("source",) * 3 and len(variant.given) == 3:
            return self.route.method
        return self._swap(variant, widest=name == "WC")

    @property
    def kind(self) -> str:
        return self.cohorts[self.route.target].kind

    @property
    def binary(self) -> bool:
        return self.kind == "binary"

    def _described(self, name: str) -> Parametric | None:
        cohort = self.cohorts[name]
        parts = cohort.parts if isinstance(cohort, Population) else ()
        return parts[0] if len(parts) == 1 else None

    def _update(self, variant: Variant) -> Update:
        route = self.route
        others = [name for name in self.cohorts if name != route.target]
        for key in ("rates_from", "means_from"):
            if (name := getattr(variant, key)) not in (None, *others):
                cause = f'there is no cohort "{name}" besides the target.'
                raise InputError(cause, suggest(name, others), key=(key,))
        competing = self.cohorts[route.source].kind == "competing" if route.fitted else None
        source, target = route.method, self.cohorts[route.target]
        if isinstance(target, PreparedCohort):
            # A source that was fitted to everyone would have seen the people held out.
            source = Refit(route.like) if route.stays and not self.scenario.local_n else source
            target.require_recorded(variant.learnt(route.like))
        return variant.of(source).check(route.like, self.kind, competing=competing)

    def _swap(self, variant: Variant, *, widest: bool) -> Swap:
        require_parts(self.route.like, binary=self.binary)
        target = self.route.target
        survival = self._survival(variant)
        values = self._coefficient_values(variant)
        with under("means"):
            means = self._numbers(variant.means) if isinstance(variant.means, dict) else None
        stated = {"baseline": survival, "coefficients": values, "means": means}
        origins = {key: self._origin(variant, key, numbers) for key, numbers in stated.items()}
        own = {key: origins[key] == target and not _complete(stated[key]) for key in stated}
        if widest and values is None and variant.coefficients is None:
            origins["coefficients"], own["coefficients"] = tuple(self.cohorts), False
        self._check_mix(origins, altered=values is not None or variant.scale is not None)
        if survival is None and means is None:
            _check_centre(origins["baseline"], origins["means"])
        with under("shift"):
            shift = self._for_target(variant.shift) or 0.0
        swap = Swap(
            self.route.like,
            **origins,
            estimated=own["baseline"] + own["coefficients"],
            apparent=any(own.values()) or isinstance(origins["coefficients"], tuple),
            survival=survival,
            coefficient_values=values,
            mean_values=means,
            shift=shift,
            scale=1.0 if variant.scale is None else variant.scale,
            ignore_competing=variant.ignore_competing,
        )
        self._check_shift(swap, by_target=isinstance(variant.shift, dict))
        return swap

    def _origin(self, variant: Variant, key: str, numbers: object) -> Origin:
        route, name = self.route, getattr(variant, key)
        if not isinstance(name, str):
            # Numbers that replace a part outright need no fit, if a given model holds the terms.
            return (
                parts_of(route.like)
                if _complete(numbers) and self.kind != "competing"
                else route.target
            )
        if name == "source" or name == route.source:
            return route.source if route.fitted else parts_of(route.like)
        if name == "truth":
            with under(key):
                return {(): self._truth()}
        known = ["source", "target", "truth", *self.cohorts]
        if name not in known:
            raise InputError(f'there is no cohort "{name}".', suggest(name, known), key=(key,))
        return route.target if name == "target" else name

    def _truth(self) -> RiskModel:
        generator = self._described(self.route.target)
        if generator is None:
            raise InputError(f"{self.route.target} has no one true model to take apart.")
        oracle, terms = generator.event_model, self._terms
        if not generator.outcome.proportional or set(oracle.terms.names) != set(terms.names):
            raise InputError(
                "the true model is not a proportional hazards model with the fitted terms.",
                'Take this part from "target".',
            )
        order = [oracle.terms.names.index(name) for name in terms.names]
        coefficients, means = oracle.coefficients[order], oracle.means[order]
        return replace(oracle, terms=terms, coefficients=coefficients, means=means)

    def _check_mix(self, origins: Mapping[str, Origin], *, altered: bool) -> None:
        means, coefficients = origins["means"], origins["coefficients"]
        pooled = isinstance(means, dict) and any(part.pooled for part in means.values())
        if pooled and (altered or means != coefficients):
            raise InputError(
                "the source gives only the mean of its linear predictor, which suits no "
                "coefficients but its own.",
                'Take the means from "target".',
            )

    @property
    def _terms(self) -> Terms:
        like = self.route.like
        model = like.event if isinstance(like, Competing) else like
        if not isinstance(model, RiskModel):
            raise InputError("the source has strata, so one set of numbers does not suit it.")
        return model.terms

    def _numbers(self, given: ByTerm, *, partial: bool = False) -> Floats:
        values = by_column(self._terms, given)
        if not partial and (gaps := np.flatnonzero(np.isnan(values)).tolist()):
            cause = f"there is no number for {quoted(self._terms.names[j] for j in gaps)}."
            raise InputError(cause, "Give one for each term, and each level but the first.")
        return values

    def _coefficient_values(self, variant: Variant) -> Floats | None:
        if isinstance(variant.coefficients, dict):
            with under("coefficients"):
                return self._numbers(variant.coefficients)
        right, wrong = ("odds_ratios", "hazard_ratios")[:: 1 if self.binary else -1]
        if getattr(variant, wrong):
            raise InputError("this does not suit the outcome.", f'Use "{right}".', key=(wrong,))
        if not (ratios := getattr(variant, right)):
            return None
        with under(right):
            if unclear := [name for name in ratios if self.per.get(name, 1.0) is None]:
                cause = f"the cohorts give {quoted(unclear)} per different units."
                raise InputError(cause, 'Say which is meant under "per", at the top.')
            for idle in self.scenario.per.keys() - set(self._terms.names):
                if (near := suggest(idle, ratios.keys() - self.scenario.per)).startswith("Did"):
                    raise InputError(f'"per" names "{idle}", which is not a term.', near)
            logs = np.log(self._numbers(ratios, partial=variant.coefficients is not None))
        return logs / units(self._terms, {name: per for name, per in self.per.items() if per})

    def _for_target(self, given: float | dict[str, float] | None) -> float | None:
        if not isinstance(given, dict):
            return given
        for name in given:
            if name not in self.cohorts:
                remedy = suggest(name, self.cohorts)
                raise InputError("there is no such cohort.", remedy, key=(name,))
        if self.route.target not in given:
            raise InputError(f'there is no number for "{self.route.target}".', "Add it.")
        return given[self.route.target]

    def _survival(self, variant: Variant) -> float | None:
        key = "baseline" if variant.value is None else "value"
        if isinstance(given := getattr(variant, key), str):
            return None
        with under(key):
            survival = self._for_target(given)
            if survival is not None and not 0 < survival < 1:
                raise InputError(f"a baseline survival lies between 0 and 1, not at {survival:g}.")
        return survival

    def _check_shift(self, swap: Swap, *, by_target: bool) -> None:
        """Against the true baseline, since each replicate's fit is near it."""
        if not swap.shift:
            return
        known = swap.baseline.values() if isinstance(swap.baseline, dict) else []
        source = self._described(swap.baseline) if isinstance(swap.baseline, str) else None
        models = [source.event_model] if source else known
        starts = [swap.survival] if swap.survival else []
        for start in starts or [model.baseline.survival(self.scenario.horizon) for model in models]:
            if not 0 < start + swap.shift < 1:
                raise InputError(
                    f"baseline survival goes from {start:.4f} to {start + swap.shift:.4f}.",
                    "It must stay between 0 and 1. Use a smaller shift.",
                    key=("shift", self.route.target) if by_target else ("shift",),
                )


def _check_centre(*origins: Origin) -> None:
    """Of a baseline and the means at which it is taken to hold."""
    bare = {isinstance(o, dict) and not any(p.means.any() for p in o.values()) for o in origins}
    if len(bare) > 1:
        raise InputError(
            "the source gives no means: its baseline is for someone whose every term is 0.",
            'Take the baseline and the means from one place, or state the "means".',
        )


def _complete(numbers: Any) -> bool:
    return numbers is not None and not np.isnan(numbers).any()


def in_words(name: str, variant: Variant, varied: Collection[str] = ()) -> str:
    """For the report's key to the variants."""
    if name == "ORACLE":
        return "the true model, from which the cohort was drawn"
    if variant.remedy:
        text = variant.words
        for group in map(str, variant.by or ()):
            text = text.replace(group, term(group))
        return text
    ratios = variant.hazard_ratios or variant.odds_ratios
    given = {
        "baseline": variant.baseline or variant.value,
        "coefficients": ratios or variant.coefficients,
        "means": variant.means,
    }
    sources: dict[str, list[str]] = {}
    for part, origin in given.items():
        words = {"source": "the source", "target": "the target's own fit", "truth": "the truth"}
        phrase = "as stated"
        if isinstance(origin, str | None):
            phrase = f"from {words.get(origin or 'target', origin)}"
        if name == "WC" and part == "coefficients" and origin is None:
            phrase = "the largest of any cohort's"
        sources.setdefault(phrase, []).append(part)
    phrases = [
        f"{'everything' if len(parts) == 3 else ' and '.join(parts)} {phrase}"
        for phrase, parts in sources.items()
    ]
    if variant.shift is not None:
        amount = "each amount tried" if "shift" in varied else _amounts(variant.shift)
        phrases.append(f"baseline survival shifted by {amount}")
    if variant.scale is not None:
        amount = "each factor tried" if "scale" in varied else f"{variant.scale:g}"
        phrases.append(f"coefficients multiplied by {amount}")
    return ", ".join(phrases) + ", competing events ignored" * variant.ignore_competing


def _amounts(shift: float | Mapping[str, float]) -> str:
    if isinstance(shift, Mapping):
        return " and ".join(f"{_amounts(value)} in {name}" for name, value in shift.items())
    return signed(shift) if shift else "0"
