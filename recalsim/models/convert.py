"""Taking over a model that lifelines or statsmodels has fitted. Neither is imported here."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from recalsim.arrays import Floats, floats
from recalsim.columns.frames import NO, YES, level_key, to_column
from recalsim.columns.levels import as_factor, matching
from recalsim.errors import InputError, delayed_entry
from recalsim.expressions import Expression, walk
from recalsim.expressions.parser import level_text, name_text
from recalsim.fitting.cox import baseline_hazard
from recalsim.models.baselines import CoxBaseline, Horizons, LogisticBaseline, WeibullBaseline
from recalsim.models.blocks import Block, Number
from recalsim.models.composite import Stratified
from recalsim.models.description import Description, Input
from recalsim.models.model import Model, RiskModel
from recalsim.models.terms import Terms

Levels = Mapping[str, tuple[str, ...]]

_DUMMY = re.compile(
    r"(?:C\((?P<wrapped>[^,]+?)(?:,.*)?\)|(?P<bare>[^\[(]+))\[(?:T\.)?(?P<level>.*)\]"
)
_QUOTED = re.compile(r"""Q\((["'])(.*?)\1\)""")


def take_over(fitted: Any) -> Model:
    """The model in a fitted CoxPHFitter or WeibullAFTFitter, or a Logit, GLM or PHReg result."""
    library = type(fitted).__module__.partition(".")[0]
    kind = type(getattr(fitted, "model", fitted) if library == "statsmodels" else fitted).__name__
    reader = {
        ("lifelines", "CoxPHFitter"): _lifelines_cox,
        ("lifelines", "WeibullAFTFitter"): _lifelines_weibull,
        ("statsmodels", "Logit"): _statsmodels_logistic,
        ("statsmodels", "GLM"): _statsmodels_logistic,
        ("statsmodels", "PHReg"): _statsmodels_cox,
    }.get((library, kind))
    if kind == "CoxTimeVaryingFitter":
        raise _unsupported("delayed entry or time-varying predictors")
    if reader is None:
        raise InputError(
            f"a {kind} is not a model that can be taken over.",
            "Those are lifelines' CoxPHFitter and WeibullAFTFitter, and the results of "
            "statsmodels' Logit, binomial GLM and PHReg.",
        )
    if not hasattr(fitted, "params_" if library == "lifelines" else "params"):
        raise InputError(f"the {kind} has not been fitted.", "Pass what its fit method returns.")
    return reader(fitted)


def _unsupported(what: str) -> InputError:
    return InputError(
        f"a model with {what} cannot be taken over.",
        "Refit it without, with any such term as a column of its own.",
    )


def _column_name(text: str) -> str:
    return _QUOTED.sub(r"\2", text.strip()).strip("`")


def _factors(name: str) -> list[str]:
    """The factors of an interaction: split at colons outside brackets."""
    factors, depth = [""], 0
    for letter in name:
        depth += (letter in "([") - (letter in ")]")
        if letter == ":" and not depth:
            factors.append("")
        else:
            factors[-1] += letter
    return factors


def _categories(names: Sequence[str]) -> list[str]:
    dummies = filter(None, (_DUMMY.fullmatch(part) for name in names for part in _factors(name)))
    return [_column_name(dummy["wrapped"] or dummy["bare"]) for dummy in dummies]


def _translated(name: str, levels: Levels) -> Expression:
    """A column that a formula made, such as `np.log(sbp):C(sex)[T.male]`."""
    factors = []
    for factor in _factors(name):
        if dummy := _DUMMY.fullmatch(factor):
            column = _column_name(dummy["wrapped"] or dummy["bare"])
            if not matching(dummy["level"], levels.get(column, ())):
                raise _unsupported(f"the column {factor}")
            factors.append(f"({name_text(column)} == {level_text(dummy['level'])})")
        elif "(" in factor:
            text = re.sub(r"\b(?:np|numpy)\.|\bI(?=\()", "", _QUOTED.sub(r"`\2`", factor))
            factors.append(text.replace("minimum(", "min(").replace("maximum(", "max("))
        else:
            factors.append(name_text(_column_name(factor)))
    try:
        return Expression.parse(" * ".join(factors))
    except InputError:
        raise _unsupported(f"the column {name}") from None


def _model(
    names: Sequence[str], levels: Levels | None, coefficients: Any, means: Any, baseline: Any
) -> RiskModel:
    """`levels` is None where there was no formula, and names are plain columns."""
    expressions = [
        Expression.column(str(name)) if levels is None else _translated(name, levels)
        for name in names
    ]
    terms = Terms.of([Block(e.text, (Number(e),)) for e in expressions], levels or {})
    return RiskModel(terms, floats(coefficients), floats(means), baseline)


def _checked(model: RiskModel, people: Any, design: Any) -> RiskModel:
    """The model, if it makes of these people the columns that the library makes.

    A formula is Python, in which g^2 is an exclusive or, and the sum of two truths is true.
    """
    columns = {name: to_column(people[name]) for name in model.uses if name in people}
    for block, theirs in zip(model.terms.blocks, floats(design).T, strict=True):
        with suppress(InputError):
            ours = model.terms.select([block.start]).matrix(columns)[:, 0]
            if np.allclose(ours, theirs, rtol=1e-5, atol=1e-6 * abs(theirs).mean()):
                continue
        raise _unsupported(f"the column {block.text}, which the library works out in another way,")
    return model


def _lifelines_model(
    fitted: Any, parameter: str, coefficients: Any, means: Any, baseline: Any
) -> RiskModel:
    """lifelines keeps only a typical row, so the check is on people made up around it."""
    import pandas as pd

    formula, names = fitted.regressors.mappings[parameter], list(coefficients.index)
    if not hasattr(formula, "encoder_state"):  # its design matrix is the columns themselves
        return _model(names, None, coefficients, means, baseline)
    categories = {
        name: list(state["categories"])
        for factor, (_, state) in formula.encoder_state.items()
        for name in _categories([f"{factor}[]"])
        if "categories" in state
    }
    levels = {name: tuple(map(str, each)) for name, each in categories.items()}
    model = _model(names, levels, coefficients, means, baseline)
    typical, rng = fitted._central_values.reset_index(drop=True), np.random.default_rng(0)
    stated = [
        float(n.value or 0) for e in model.expressions for n in walk(e.root) if n.op == "number"
    ]
    varied = typical.iloc[rng.integers(len(typical), size=1000)].reset_index(drop=True)
    for name in typical.columns.intersection(model.uses):
        if name in categories or typical[name].dtype.kind == "b":
            values = pd.Series(categories.get(name, [False, True])).astype(typical[name].dtype)
            varied[name] = values.array[rng.integers(len(values), size=len(varied))]
        elif typical[name].dtype.kind in "iuf":
            around = floats([*typical[name], *stated, *np.negative(stated)])
            varied[name] = rng.choice(around, len(varied)) + rng.integers(-2, 3, len(varied)) / 2
    for people in (typical, varied):
        try:
            with np.errstate(all="ignore"):
                design = formula.get_model_matrix(people)[names].astype(float)
        except Exception as error:  # whatever the formula raises, as ^ does on fractions
            raise _unsupported("a term that is not arithmetic, such as g^2 for g**2,") from error
        design = design[np.isfinite(design).all(axis=1)]
        if len(design):
            _checked(model, people.loc[design.index], design)
    return model


def _lifelines_cox(fitted: Any) -> Model:
    if fitted.baseline_estimation_method != "breslow":
        raise _unsupported("a spline or piecewise baseline")
    if fitted.entry_col is not None:
        raise InputError(
            "a CoxPHFitter with delayed entry cannot be taken over: its baseline ignores entry.",
            "Fit on the time since entry, or use WeibullAFTFitter.",
        )
    hazards, baselines = fitted.baseline_cumulative_hazard_, []
    for stratum in hazards:
        hazard = hazards[stratum].to_numpy()
        steps = np.diff(hazard, prepend=0.0) > 0
        times = floats(hazards.index[steps]), floats(hazard[steps])
        # lifelines does not keep a stratum's longest follow-up, only its last event.
        last = times[0].max(initial=0) if fitted.strata else hazards.index.max()
        baselines.append(CoxBaseline(*times, until=float(last)))
    means = fitted._norm_mean[fitted.params_.index]
    shared = _lifelines_model(fitted, "beta_", fitted.params_, means, baselines[0])
    models = [replace(shared, baseline=baseline) for baseline in baselines]
    if not fitted.strata:
        return models[0]
    by = [fitted.strata] if isinstance(fitted.strata, str) else list(fitted.strata)
    keys = [tuple(map(str, key if isinstance(key, tuple) else [key])) for key in hazards]
    conditions = [
        " and ".join(f"{name_text(n)} == {level_text(v)}" for n, v in zip(by, key, strict=True))
        for key in keys
    ]
    found = zip(by, zip(*keys, strict=True), strict=True)
    inputs = {name: Input(levels=tuple(dict.fromkeys(values))) for name, values in found}
    return Stratified(
        tuple(map(Expression.parse, conditions)),
        tuple(models),
        description=Description(inputs=inputs),
    )


def _lifelines_weibull(fitted: Any) -> Model:
    location, spread = fitted.params_["lambda_"], fitted.params_["rho_"]
    if list(spread.index) != ["Intercept"]:
        raise _unsupported("predictors of the shape")
    shape, slopes = float(np.exp(spread.iloc[0])), location.drop("Intercept", errors="ignore")
    last = float(np.max(getattr(fitted, "durations", np.inf)))
    scale = float(np.exp(location.get("Intercept", 0.0)))
    baseline = WeibullBaseline(shape, scale, Horizons(last=last))
    return _lifelines_model(fitted, "lambda_", -shape * slopes, np.zeros(len(slopes)), baseline)


def _statsmodels(fitted: Any, baseline_of: Any) -> RiskModel:
    """`baseline_of` takes the linear predictor at the means, and each person's about it."""
    import pandas as pd

    design = fitted.model
    if getattr(design, "entry", None) is not None:
        raise delayed_entry()
    for key in ("offset", "exposure", "strata"):
        if getattr(design, key, None) is not None:
            raise _unsupported(f"an {key}" if key != "strata" else key)
    x, coefficients = np.asarray(design.exog, dtype=float), np.asarray(fitted.params)
    varies, means = np.ptp(x, axis=0) > 0, x.mean(axis=0)
    names = [name for name, kept in zip(design.exog_names, varies, strict=True) if kept]
    frame, levels = getattr(design.data, "frame", None), None
    if frame is not None:
        dropped = getattr(design.data, "missing_row_idx", [])
        frame = pd.DataFrame(frame).reset_index(drop=True).drop(index=dropped)
        columns = [name for name in _categories(names) if name in frame]
        levels = {name: as_factor(to_column(frame[name]), name).levels for name in columns}
    baseline = baseline_of(float(means @ coefficients), (x - means) @ coefficients)
    model = _model(names, levels, coefficients[varies], means[varies], baseline)
    return model if frame is None else _checked(model, frame, x[:, varies])


def _statsmodels_logistic(fitted: Any) -> Model:
    family = getattr(fitted.model, "family", None)
    if family and (type(family).__name__, type(family.link).__name__) != ("Binomial", "Logit"):
        raise _unsupported("any family but the binomial, or any link but the logit,")
    # Of an outcome with two levels, such as False and True, statsmodels models the first.
    outcomes = [_DUMMY.fullmatch(str(name)) for name in np.ravel(fitted.model.endog_names)]
    keys = [level_key(outcome["level"]) for outcome in outcomes if outcome]
    if len(keys) > 1 and not (keys[0] in YES and keys[1] in NO):
        raise InputError(
            f"the fit is of {fitted.model.endog_names[0]}, which may be the absence of the event.",
            "Refit it on a column that is 1 for the event and 0 otherwise.",
        )
    return _statsmodels(fitted, lambda centre, _: LogisticBaseline(centre))


def _statsmodels_cox(fitted: Any) -> Model:
    time, event = fitted.model.endog, fitted.model.status == 1

    def baseline_of(_: float, lp: Floats) -> CoxBaseline:
        # statsmodels takes Breslow's baseline, whichever rule for ties the fit used.
        return CoxBaseline(*baseline_hazard(lp, time, event, ties="breslow"), float(time.max()))

    return _statsmodels(fitted, baseline_of)
