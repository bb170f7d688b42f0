"""Many models of one outcome, which share their centring, sorting and risk sets."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recalsim import arrays
from recalsim.arrays import Flags, Floats, Ints
from recalsim.errors import EstimationError
from recalsim.fitting.cox import CoxFit
from recalsim.fitting.design import Centred, centre
from recalsim.fitting.logistic import LogisticFit, LogisticLikelihood
from recalsim.fitting.newton import maximise
from recalsim.fitting.partial import CoxLikelihood
from recalsim.fitting.weibull import WeibullFit, WeibullLikelihood

Regression = CoxFit | LogisticFit | WeibullFit
Linear = CoxLikelihood | LogisticLikelihood | WeibullLikelihood

_OTHER_PARAMETERS = ("the intercept", "the shape")
_LEEWAY = 10  # how much more may be gained than a score test promises


@dataclass(frozen=True, eq=False)
class Outlook:
    """The likelihood of all the columns as a quadratic about one fit. It foretells the others."""

    parameters: Floats
    loglik: float
    score: Floats
    information: Floats
    spans: Floats
    """Of the columns."""

    def places(self, chosen: Ints) -> Ints:
        """Among the parameters: of these columns, then of any intercept or shape."""
        return np.append(chosen, np.arange(len(self.spans), len(self.score)))

    def of(self, chosen: Ints) -> tuple[Floats, float]:
        """Where to start the fit of these columns, and about the most that its loglik can be.

        Along a step that moves a linear predictor by r, curvature falls by no more than exp(r).
        """
        free = self.places(chosen)
        rows, step = self.information[free], -self.parameters
        sides = np.column_stack([rows @ self.parameters, self.score[free]])
        nearest, rise = np.linalg.solve(rows[:, free], sides).T
        step[free] += nearest
        linear, fall = self.score @ step, step @ self.information @ step / 2
        step[free] += rise
        reach = float(np.linalg.norm(step[: len(self.spans)] * self.spans))
        rising = self.score[free] @ rise / 2 * np.exp(min(0.1 + reach, 10))
        most = linear + rising - fall / (1.1 + reach)
        return nearest + rise, self.loglik + float(most)


@dataclass(frozen=True, eq=False)
class Candidates:
    """Columns that may join `empty`, a fit with none. Rows are in order of time."""

    empty: Regression
    centred: Centred

    @classmethod
    def of(cls, empty: Regression, x: Floats, names: Sequence[str] | None = None) -> "Candidates":
        return cls(empty, centre(x, len(x), names, weights=empty.likelihood.weights))

    @property
    def everything(self) -> Ints:
        return np.arange(len(self.centred.means))

    def likelihood(self, chosen: Ints) -> Linear:
        """Its parameters are the chosen columns' coefficients, then those of `empty`."""
        likelihood = self.empty.likelihood
        # A Weibull likelihood has left out the first rows, if they have no follow-up.
        columns = self.centred.columns[chosen, -likelihood.columns.shape[1] :]
        if isinstance(likelihood, CoxLikelihood):
            likelihood = copy(likelihood)
            likelihood.columns = np.ascontiguousarray(columns)
            return likelihood
        return replace(likelihood, columns=np.concatenate([columns, likelihood.columns]))

    @cached_property
    def whole(self) -> Linear:
        return self.likelihood(self.everything)

    def outlook(self, chosen: Ints, fit: Regression) -> Outlook:
        parameters = np.append(np.zeros(len(self.everything)), fit.parameters[len(chosen) :])
        parameters[chosen] = fit.coefficients
        return Outlook(parameters, fit.loglik, *self.whole(parameters)[1:], self.centred.spans)

    def may_beat(self, chosen: Ints, outlook: Outlook) -> bool:
        """Whether these columns could fit better, by a score test at the start of their fit."""
        free, start = outlook.places(chosen), np.zeros(len(outlook.score))
        with suppress(np.linalg.LinAlgError):
            start[free] = outlook.of(chosen)[0]
            loglik, score, _ = self.whole(start, 1)
            left = score[free] @ np.linalg.solve(
                outlook.information[np.ix_(free, free)], score[free]
            )
            return not loglik + _LEEWAY * left / 2 + 0.01 < outlook.loglik
        return True

    def fit_near(self, chosen: Ints, outlook: Outlook) -> Regression:
        """Starting from the top of the quadratic saves half the steps."""
        with suppress(EstimationError, np.linalg.LinAlgError):
            return self.fit(chosen, outlook.of(chosen)[0])
        return self.fit(chosen)

    def labels(self, chosen: Ints) -> tuple[Floats, list[str]]:
        """The span and the name of each of those parameters."""
        others = len(self.empty.parameters)
        spans = np.append(self.centred.spans[chosen], np.ones(others))
        return spans, [*(self.centred.names[j] for j in chosen), *_OTHER_PARAMETERS[:others]]

    def fit(self, chosen: Ints, start: Floats | None = None) -> Regression:
        likelihood, (spans, names) = self.likelihood(chosen), self.labels(chosen)
        if start is None:
            start = np.append(np.zeros(len(chosen)), self.empty.parameters)
        return self._as_fit(chosen, likelihood, *maximise(likelihood, start, spans, names))

    def at(self, chosen: Ints, parameters: Floats) -> Regression:
        """A fit whose parameters were found elsewhere, such as under a penalty."""
        likelihood = self.likelihood(chosen)
        return self._as_fit(chosen, likelihood, parameters, likelihood(parameters)[0])

    def _as_fit(
        self, chosen: Ints, likelihood: Linear, parameters: Floats, loglik: float
    ) -> Regression:
        coefficients, means = parameters[: len(chosen)], self.centred.means[chosen]
        kind, person = type(self.empty), self.empty.person
        return kind(coefficients, means, loglik, likelihood, parameters, person=person)  # type: ignore[arg-type]


def among(likelihood: Linear, rows: Flags) -> Linear:
    """The likelihood of some of its rows, with the same meaning for each parameter."""
    if isinstance(likelihood, CoxLikelihood):
        return likelihood.among(rows)
    columns = likelihood.columns.compress(rows, axis=1)
    weights = arrays.among(likelihood.weights, rows)
    if isinstance(likelihood, WeibullLikelihood):
        died, since = likelihood.died[rows], arrays.among(likelihood.since, rows)
        return replace(likelihood, columns=columns, died=died, weights=weights, since=since)
    return LogisticLikelihood(columns, likelihood.outcome[rows], weights, None)
