"""From a model to a model file."""

import logging
import math
from typing import Any

import numpy as np

from recalsim.arrays import Floats
from recalsim.columns.levels import number_text
from recalsim.documents.document import yaml_text
from recalsim.errors import InputError
from recalsim.models.baselines import (
    AndersonBaseline,
    Baseline,
    CoxBaseline,
    Horizons,
    LogisticBaseline,
    SavedAt,
    WeibullBaseline,
    round_end,
)
from recalsim.models.blocks import Block
from recalsim.models.competing import Competing
from recalsim.models.composite import Rescaled, Stratified, Sum
from recalsim.models.model import Model, RiskModel
from recalsim.models.schema import FORMAT

MAX_STEPS = 20_000  # of all baselines in a file, which then stays under the limit on its size


def model_content(
    model: Model, at: SavedAt = None, most_steps: int | None = None
) -> dict[str, Any]:
    """The model file as plain data."""
    content = model.full_description.model_dump(mode="json", exclude_defaults=True)
    return {"format": FORMAT, **content, **_part(model, at, most_steps)}


def model_yaml(model: Model) -> str:
    baselines = [part.baseline for part in model.walk() if isinstance(part, RiskModel)]
    steps = [len(b.saved(model.saved_at).times) for b in baselines if isinstance(b, CoxBaseline)]
    most = MAX_STEPS // len(steps) if sum(steps) > MAX_STEPS else None
    if most:
        logging.getLogger("recalsim").warning(
            f"The model file keeps up to {MAX_STEPS:,} of the baseline's {sum(steps):,} steps, "
            "among them those at round horizons."
        )
    return yaml_text(model_content(model, model.saved_at, most))


def _part(model: Model, at: SavedAt, most: int | None) -> dict[str, Any]:
    match model:
        case RiskModel():
            baseline = _baseline(model.baseline, at, most)
            if isinstance(model.baseline, CoxBaseline) and model.baseline.subdistribution:
                baseline["form"] = "fine_gray"
            return {"form": baseline["form"], **_terms(model), **baseline}
        case Stratified():
            strata = zip(model.conditions, model.models, strict=True)
            return {"strata": [{"when": when.text, **_part(m, at, most)} for when, m in strata]}
        case Sum():
            return {"form": "sum", "parts": [_part(part, at, most) for part in model.models]}
        case Competing():
            both = model.saved(at)
            causes = {key: _part(getattr(both, key), None, most) for key in ("event", "competing")}
            return {"form": "competing_risks", **causes}
        case Rescaled():
            own = at if at is None or model.horizon is None else (*at, model.horizon)
            inner = _part(model.model, own, most)
            return inner | {"rescale": [*inner.get("rescale", []), _rescale(model)]}
    raise InputError(f"a {type(model).__name__} cannot be written as a model file.")


def _rescale(model: Rescaled) -> dict[str, Any]:
    step: dict[str, Any] = {"link": model.scale, "intercept": float(model.intercept)}
    step["slope"] = _one_or_list(np.array(model.coefficients))
    if len(model.knots):
        step["knots"] = list(map(float, model.knots))
    if model.source not in (None, model.scale):
        step["of"] = model.source
    return step if model.horizon is None else step | {"horizon": float(model.horizon)}


def _terms(model: RiskModel) -> dict[str, Any]:
    centred = model.means.any() and not model.pooled
    terms: dict[str, Any] = {}
    for block in model.terms.blocks:
        coefficient = _values(block, model.coefficients[block.columns])
        if block.levels:
            term = {"coefficient": {block.levels[0]: 0, **coefficient}}
        else:
            term = {"coefficient": coefficient} if centred else coefficient
        if centred:
            term["mean"] = _values(block, model.means[block.columns])
        key = block.parts[0].expression.text if block.levels else block.explicit
        terms[f"factor({key})" if block.levels and block.text != key else key] = term
    content: dict[str, Any] = {"terms": terms}
    if model.terms.define:
        content = {"define": {name: helper.text for name, helper in model.terms.define}} | content
    if not centred and (model.lp_mean or model.baseline.proportional):
        content["lp_mean"] = float(f"{model.lp_mean:.15g}")
    return content


def _values(block: Block, values: Floats) -> Any:
    if block.levels:
        return dict(zip(block.levels[1:], map(float, values), strict=True))
    return _one_or_list(values)


def _one_or_list(values: Floats) -> float | list[float]:
    return float(values[0]) if len(values) == 1 else list(map(float, values))


def _baseline(baseline: Baseline, at: SavedAt, most: int | None) -> dict[str, Any]:
    baseline = baseline.saved(at) if isinstance(baseline, CoxBaseline) else baseline
    match baseline:
        case CoxBaseline(until=until) if until is not None:
            kept = _thinned(baseline.times, most)
            times, hazard = (
                " ".join(map(number_text, series[kept]))
                for series in (baseline.times, baseline.cumulative_hazard)
            )
            steps = {"until": float(until), "times": times, "cumulative_hazard": hazard}
            flags = {name: True for name in ("interpolate", "grouped") if getattr(baseline, name)}
            return {"form": "cox", "baseline": steps | flags}
        case CoxBaseline():
            survival = {number_text(time): baseline.survival(time) for time in baseline.times}
            if len(survival) > 1:
                return {"form": "cox", "baseline_survival": survival}
            horizon = float(baseline.times[0])
            return {"form": "cox", "horizon": horizon, "baseline_survival": baseline.survival()}
        case LogisticBaseline():
            timed = {} if baseline.horizon is None else {"horizon": float(baseline.horizon)}
            return {"form": "logistic", "intercept": float(baseline.intercept), **timed}
        case WeibullBaseline():
            numbers = {"shape": float(baseline.shape), "scale": float(baseline.scale)}
            return {"form": "weibull", **numbers, **_span(baseline.horizons, at)}
        case AndersonBaseline():
            numbers = {k: float(getattr(baseline, k)) for k in ("intercept", "theta0", "theta1")}
            return {"form": "weibull_aft", **numbers, **_span(baseline.horizons, at)}
    raise InputError(f"a {type(baseline).__name__} cannot be written as a model file.")


def _span(horizons: Horizons, at: SavedAt) -> dict[str, Any]:
    end = float(horizons.last) if at is None else round_end(horizons.last)
    last = end if math.isfinite(end) else None
    return {} if horizons == Horizons() else {"horizons": [float(horizons.first), last]}


def _thinned(times: Floats, most: int | None) -> Any:
    """Evenly spread steps, and the last before each round time, where the hazard stays exact."""
    if most is None or len(times) <= most:
        return slice(None)
    half = most // 2
    exponent = math.ceil(math.log10(times[-1] / half))
    round_times = np.round(np.arange(1, half) * 10.0**exponent, max(-exponent, 0))
    before = times.searchsorted(round_times, side="right") - 1
    return np.union1d(np.linspace(0, len(times) - 1, half).astype(int), before[before >= 0])
