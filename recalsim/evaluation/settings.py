"""The keys that say how models are scored, which mean the same in every study."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import chain
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from recalsim.cohorts import Need, expression_needs, merge_needs
from recalsim.documents.settings import Proportion, as_list, shorthand, unless_given
from recalsim.errors import InputError
from recalsim.evaluation.scoring import Scoring
from recalsim.expressions import Expression
from recalsim.metrics import MEASURES, Measure, Options
from recalsim.metrics.reclassification import check_cuts
from recalsim.metrics.regression import SlopeMethod
from recalsim.scenario import Scenario

MAX_DRAWS = 100_000
_Crossing = Annotated[
    list[Expression], Field(min_length=1, max_length=4), shorthand(as_list, list[str] | str)
]
_Cuts = Annotated[
    tuple[Proportion, ...],
    shorthand(as_list, list[float] | float),
    AfterValidator(lambda cuts: cuts and check_cuts(cuts)),
]


class Scored(Scenario):
    follows_people = True

    subgroups: Annotated[list[_Crossing], shorthand(as_list, list[list[str] | str] | str)] = Field(
        default_factory=list, max_length=50
    )
    """Columns or expressions, such as cut(age, [50, 60]). An inner list crosses several."""
    sites: str | None = None
    """A column of centres, over which O/E, slope, C and any listed measures are pooled."""
    threshold: Proportion | None = None
    """The risk from which people are treated. Left out, it follows from the observed risk."""
    risk_categories: _Cuts | None = None
    """The cuts between categories of risk. Left out, the threshold is the one cut."""
    specificity: Proportion = 0.85
    """Where sensitivity is read from the ROC curve."""
    nri_method: Literal["ipw", "km"] = "ipw"
    """Under censoring: inverse-probability weights, or Kaplan-Meier among those who move."""
    slope_method: SlopeMethod = unless_given("likelihood")
    """With times, pseudo takes the calibration intercept and slope from pseudo-observations."""

    def with_grouping(
        self, needs: Mapping[str, Need], also: Collection[str] = ()
    ) -> dict[str, Need]:
        """A gap in a column that only divides people removes nobody."""
        by = [*chain(*self.subgroups), *map(Expression.column, filter(None, [self.sites, *also]))]
        grouping = {
            name: replace(
                need,
                required=False,
                divides=need.terms,
                labels=name not in also and all(term.name for term in need.terms),
                sites=name == self.sites,
            )
            for name, need in expression_needs(by).items()
        }
        return merge_needs(needs, grouping)

    def stand_in(self, risk: float) -> float:
        """The threshold of a study that judges given models: the top cut, or a round risk."""
        return self.threshold or max(self.risk_categories or [min(float(f"{risk:.2g}"), 0.99)])

    def scoring(
        self,
        measures: Mapping[str, Measure],
        kind: str,
        threshold: float | None,
        *,
        intervals: bool = True,
        **how: Any,
    ) -> Scoring:
        """`threshold` is the study's own, where none is given."""
        cuts, threshold = self.risk_categories or (), self.threshold or threshold
        if self.slope_method == "pseudo" and kind == "binary":
            cause = "pseudo-observations are for follow-up times, and the outcome is binary."
            raise InputError(cause, "Leave this out.", key=("slope_method",))
        options = Options(
            self.groups,
            self.min_events,
            intervals,
            threshold,
            cuts,
            self.nri_method,
            self.specificity,
            self.censoring,
            self.slope_method,
        )
        usual = ("oe", "slope", "auc" if kind == "binary" else "concordance")
        listed = {
            name: m if m.subtracts else replace(m, compare=None, comparisons={})
            for name, m in measures.items()
            if m.score and self.measures
        }
        at_sites = {name: MEASURES[name] for name in usual} | listed if self.sites else {}
        how |= {"subgroups": self.subgroups, "sites": self.sites, "at_sites": at_sites}
        return Scoring(self.horizon, measures, options, **how)


class Repeatable(Scored):
    draws: Annotated[int, Field(ge=2, le=MAX_DRAWS)] | None = None
    """Repeat the study on so many synthetic cohorts, and score its models in the population."""
