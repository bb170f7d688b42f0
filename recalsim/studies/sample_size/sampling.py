"""Whose marker is measured, and at what cost: the keys of designs that sample a cohort."""

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from recalsim.documents.settings import Proportion
from recalsim.errors import InputError
from recalsim.studies.sample_size import wording
from recalsim.studies.sample_size.formulas import MAX_PEOPLE
from recalsim.studies.sample_size.plan import Plan
from recalsim.studies.sample_size.settings import Design

if TYPE_CHECKING:
    from recalsim.populations.sampling import Sampler

_Cost = Annotated[float, Field(ge=0, le=1e12)]
_STRATA = 10
_LEAST_SHARE = 1e-5
_DESIGNS = {
    "cohort": "cohort",
    "case_control": "case-control",
    "matched": "matched case-control",
    "case_cohort": "case-cohort",
}


class Sampled(Design):
    design: Literal["cohort", "case_control", "matched", "case_cohort"] | None = None
    """Whose marker is measured. Left out, the cheapest if costs are given, and else `cohort`."""
    controls_per_case: Annotated[int, Field(ge=1, le=100)] | None = None
    """Left out, the cheapest number if costs are given, and else 1."""
    subcohort_share: Annotated[Proportion, Field(ge=_LEAST_SHARE)] | None = None
    """Of the cohort. Left out, the cheapest if costs are given, and else twice that of cases."""
    strata: Annotated[int, Field(ge=2, le=100)] = _STRATA
    """For matching: strata of the baseline score, each with an equal share of the cases."""
    assay_cost: _Cost | None = None
    """Of measuring one person's marker."""
    participant_cost: _Cost | None = None
    """Of one member of the cohort, assayed or not. 0 for a cohort that exists."""

    @model_validator(mode="after")
    def _sampled(self) -> Self:
        if self.kind != "case_cohort":
            self.refuse("subcohort_share", because="only a case-cohort design has a subcohort.")
        if self.kind in ("cohort", "case_cohort"):
            because = f"the {self.design_name} design draws no controls for each case."
            self.refuse("controls_per_case", because=because)
        if self.assay_cost is not None or self.participant_cost is not None:
            self.require("assay_cost", "participant_cost", remedy="Give both costs; one may be 0.")
        elif self.design is None and self.strata != _STRATA:
            remedy = 'Add "design: matched".'
            raise InputError("only matching uses strata.", remedy, key=("strata",))
        return self

    def idle(self) -> list[str]:
        return ["strata"] * (self.design not in (None, "matched"))

    @property
    def kind(self) -> str:
        implied = "case_control" if self.controls_per_case else "cohort"
        return self.design or ("case_cohort" if self.subcohort_share else implied)

    @property
    def controls(self) -> int | None:
        """For each case, in a case-control design."""
        return (self.controls_per_case or 1) if self.kind in ("case_control", "matched") else None

    def subcohort(self, event_share: float) -> float | None:
        usual = _rounded(min(2 * event_share, 0.5))
        return (self.subcohort_share or usual) if self.kind == "case_cohort" else None

    def non_cases(self, event_share: float) -> float | None:
        """Assayed for each case; None if the whole cohort is."""
        share = self.subcohort(event_share)
        return share * (1 - event_share) / event_share if share else self.controls

    def participants(self, event_share: float) -> float:
        """In the cohort, for each person assayed."""
        others = self.non_cases(event_share)
        return 1 / (event_share * (1 + others)) if others else 1

    @property
    def matching_strata(self) -> int:
        return self.strata if self.design == "matched" else 1

    @property
    def nested(self) -> bool:
        """Whether controls are drawn from those at risk at each case's time."""
        return bool(self.controls and self.horizon)

    def sampler(self, event_share: float) -> "Sampler | None":
        from recalsim.populations.sampling import CaseCohort, CaseControl, NestedCaseControl

        if share := self.subcohort(event_share):
            return CaseCohort(share)
        if not self.controls:
            return None
        sizes = self.controls, self.matching_strata
        return NestedCaseControl(*sizes) if self.nested else CaseControl(MAX_PEOPLE, *sizes)

    @property
    def test(self) -> str:
        weighted = self.horizon and self.kind == "case_cohort"
        form = "conditional " if self.nested else "Rao-Scott " if weighted else ""
        return f"{form}likelihood-ratio test"

    @property
    def design_name(self) -> str:
        return _DESIGNS[self.kind].replace("case", "nested " * self.nested + "case")

    @property
    def design_text(self) -> str:
        each = f" with {self._controls_text} per case" if self.controls else ""
        if self.subcohort_share:
            each = f" with a subcohort of {wording.share(self.subcohort_share)}"
        return f"the {self.design_name} design{each}"

    @property
    def _controls_text(self) -> str:
        return f"{self.controls} control{'s' * (self.controls != 1)}"

    def designs(
        self, plan: Plan, controls: Iterable[int], sizes: Iterable[float]
    ) -> Iterator[Self]:
        """This plan in each design. `sizes` of subcohort are multiples of the cheapest."""

        def design(name: str, count: int | None = None, share: float | None = None) -> Any:
            keys = {"design": name, "controls_per_case": count, "subcohort_share": share}
            return self.model_copy(update=keys)

        yield design("cohort")
        for count in sorted({*controls, self.controls_per_case or 1}):
            yield from (design("case_control", count), design("matched", count))
        best = self._cheapest_subcohort(plan)
        shares = {_rounded(min(max(best * size, _LEAST_SHARE), 0.9)) for size in sizes}
        for share in sorted(shares | {self.subcohort_share or min(shares)}):
            yield design("case_cohort", share=share)

    def _cheapest_subcohort(self, plan: Plan) -> float:
        """A share s makes the variance 1 - b + b/s times the cohort's, and the cost linear in s."""
        assert plan.non_case_variance
        b, assay = plan.non_case_variance(), self.assay_cost or 0
        cases = plan.event_share / plan.per_person.get("participants", 1)
        fixed, rising = (self.participant_cost or 0) + assay * cases, assay * (1 - cases)
        return math.sqrt(b * fixed / ((1 - b) * rising)) if rising and b < 1 else 1

    def allows(self, other: Self) -> bool:
        keys = "design", "controls_per_case", "subcohort_share"
        return all(getattr(self, key) in (None, getattr(other, key)) for key in keys)

    def check_controls(self, event_share: float) -> None:
        if self.controls and self.controls >= (most := (1 - event_share) / event_share):
            raise InputError(
                f"the whole cohort has only {most:.3g} non-events for each event.",
                "Ask for fewer controls, or use the cohort design.",
                key=("controls_per_case" if self.controls_per_case else "design",),
            )

    def sample(self, plan: Plan, participants: float) -> None:
        """Turn a cohort's plan into this design's, with so many in it for each person assayed."""
        undone = "Offsets and weights undo the sampling."
        if share := self.subcohort(plan.event_share):
            plan.values["subcohort_share"] = share
            plan.per_person["subcohort"] = share * participants
            others = f"a random subcohort of {wording.share(share)} of it"
            undone = "Non-cases are weighted to stand for the cohort's." if self.horizon else undone
        elif self.controls:
            plan.values["controls_per_case"] = self.controls
            others = f"{self._controls_text} for each"
            if self.design == "matched":
                plan.values["matching_strata"] = self.strata
                others += f", matched in {self.strata} strata of the baseline score"
            if self.nested:
                undone = "Controls are drawn from those at risk when the case arises."
        if self.kind != "cohort":
            assayed = f"The marker is measured in all the cases of a cohort and in {others}."
            plan.design += [assayed, undone]
            plan.event_share *= participants
            plan.effort *= participants
            plan.per_person["participants"] = participants
        if self.assay_cost is not None and self.participant_cost is not None:
            plan.per_person["cost"] = self.assay_cost + self.participant_cost * participants


def _rounded(share: float) -> float:
    return float(f"{share:.2g}")
