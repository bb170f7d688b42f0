"""Blanks to which a term gives a meaning, such as years of a disease that one does not have."""

import numpy as np
import pytest
from every_study import cohort, people, rows, run, scenario

import recalsim

TERMS = ["ifelse(sex == 'm', years, 0)", "rcs(ifelse(sex == 'm', years, 0), 3)", "missing(years)"]
MEN_ONLY = people().assign(years=lambda f: np.exp(f.z).where(f.sex == "m"))


def developed(term, frame=MEN_ONLY, **keys):
    return run("development", target=cohort(frame, **keys), terms=["x", term], validation=[])


@pytest.mark.parametrize("missing", ["complete_cases", "chained"])
@pytest.mark.parametrize("term", TERMS)
def test_the_term_fits_everyone_as_a_derived_column_does(term, missing):
    inner = TERMS[0] if "ifelse" in term else term
    derived = developed(term.replace(inner, "made"), derive={"made": inner}).models["model"]
    own = developed(term, missing=missing).models["model"]
    assert own.coefficients == pytest.approx(derived.coefficients)


def test_a_gap_that_the_term_needs_still_leaves_a_person_out():
    frame = MEN_ONLY.assign(years=MEN_ONLY.years.where(MEN_ONLY.index >= 100))
    expected = 900 - (frame.sex[:100] == "m").sum()
    assert rows(developed(TERMS[0], frame), "n").estimate.item() == expected


def test_any_other_use_of_the_column_needs_it():
    result = run("development", target=cohort(MEN_ONLY), terms=["ifelse(x > 0, years, 0)", "years"])
    assert set(rows(result, "n", evaluation="apparent").estimate) == {MEN_ONLY.years.count()}


def test_a_validation_scores_all_whom_predict_does():
    model = developed(TERMS[0]).models["model"]
    keys = {"study": "validation", "horizon": 5, "cohort": cohort(MEN_ONLY)}
    result = recalsim.run(keys | {"models": {"m": model}}, workers=1)
    assert rows(result, "n").estimate.item() == model.predict(MEN_ONLY, 5).count() == 900


@pytest.mark.parametrize("study", ["recalibration", "comparison", "marker"])
def test_other_studies_keep_everyone(study):
    both = {"target": cohort(MEN_ONLY), "source": cohort(MEN_ONLY[::-1][:800])}
    result = run(study, **both, terms=["x", TERMS[0]])
    assert 900 in set(rows(result, "n").estimate)


def test_the_term_helps_to_impute_other_columns():
    frame = MEN_ONLY.assign(x=(MEN_ONLY.x + MEN_ONLY.years.fillna(0)).where(MEN_ONLY.index % 2 > 0))
    missing = {"method": "chained", "imputations": 40}
    derived = developed("made", frame, derive={"made": TERMS[0]}, missing=missing).models["model"]
    own = developed(TERMS[0], frame, missing=missing).models["model"]
    assert own.coefficients == pytest.approx(derived.coefficients, abs=0.03)


def test_a_cohort_like_the_file_has_everyone():
    like = {"like": cohort(MEN_ONLY)}
    drawn = recalsim.generate(scenario("development", target=like, terms=["x", TERMS[0]]), "cohort")
    assert (len(drawn), set(drawn.sex)) == (900, {"f", "m"})


def test_blanks_that_go_with_the_outcome_are_no_sign_of_sampling():
    ill = MEN_ONLY.z + 2 * MEN_ONLY.event > 1
    frame = MEN_ONLY.assign(sex=np.where(ill, "m", "f"), years=np.exp(MEN_ONLY.z).where(ill))
    assert not developed(TERMS[0], frame).doubts


def test_risk_profiles_span_the_recorded_values():
    result = run("comparison", target=cohort(MEN_ONLY), terms=["x", TERMS[0]])
    assert result.tables["risk_profiles"][["x", "risk"]].notna().all(axis=None)


def test_values_beyond_a_limit_are_imputed_beside_blanks():
    frame = people(n=4000).assign(years=lambda f: np.exp(f.z).where(f.sex == "m"))
    term = "ifelse(sex == 'm', log(years), 0)"
    limited = developed(term, frame, columns={"years": {"lower_limit": 1}})
    assert limited.models["model"].coefficients == pytest.approx(
        developed(term, frame).models["model"].coefficients, abs=0.08
    )
