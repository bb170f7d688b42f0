"""Levels that look alike, and must stay apart."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import recalsim
from recalsim import RiskModel, doubts
from recalsim.presentation.settings import Packaging
from recalsim.presentation.vascular_age import VascularAge


@pytest.fixture
def typed(tmp_path):
    def load(text):
        (tmp_path / "m.yaml").write_text(f"form: logistic\nintercept: 0\n{text}")
        return RiskModel.load(tmp_path / "m.yaml")

    return load


@pytest.mark.parametrize("given", [["AA", "Aa", "aa"], ["aa", "AA"], ["Aa"]])
def test_genotypes_differ_by_case(typed, given):
    model = typed("terms: {g: {coefficient: {AA: 0, Aa: 1, aa: 2}}}")
    expected = [genotype.count("a") for genotype in given]
    assert list(logit(model.predict(pd.DataFrame({"g": given})))) == pytest.approx(expected)


def test_nucleotides_do_not(typed):
    model = typed("""terms: {'snp == "TT"': 2, 'snp == "CT"': 1}""")
    people = pd.DataFrame({"snp": ["TT", "tt", "ct", "cc", "CC"]})
    assert list(logit(model.predict(people))) == pytest.approx([2, 2, 1, 0, 0])


@pytest.mark.parametrize(("yes", "no", "given"), [("Y", "N", "TF"), ("T", "F", "YN")])
def test_true_and_false_are_yes_and_no(typed, yes, no, given):
    people = pd.DataFrame({"s": list(given)})
    for terms in (
        f"""'s == "{yes}"': 1, 's == "{no}"': 0""",
        f"s: {{coefficient: {{{no}: 0, {yes}: 1}}}}",
    ):
        assert list(logit(typed(f"terms: {{{terms}}}").predict(people))) == pytest.approx([1, 0])


def test_a_stage_does_not(typed):
    model = typed("terms: {stage: {coefficient: {I: 0, II: 1}}}")
    assert model.predict(pd.DataFrame({"stage": ["ii", "II"]})).nunique() == 1


def test_never_is_not_former_where_nobody_is(typed):
    model = typed("""inputs: {s: {levels: [N, F, C]}}\nterms: {'s == "F"': 1, 's == "C"': 2}""")
    bare = typed("""terms: {'s == "F"': 1, 's == "C"': 2}""")
    people = pd.DataFrame({"s": ["N", "C"]})
    assert list(logit(model.predict(people))) == pytest.approx([0, 2])
    with pytest.raises(recalsim.InputError, match='has no level "F"'):
        bare.predict(people)


def test_a_product_with_another_reference_than_its_main_effect_is_doubted(typed):
    text = "inputs: {sex: {levels: [female, male]}}\nterms:\n"
    text += "  sex: {coefficient: {male: 0, female: 1}}\n"
    with doubts.collecting() as said:
        stated = typed(text + """  'factor(sex, "male") * x': 0.1""")
        assert not said.found
        typed(text + "  sex * x: 0.1")
    assert 'write factor(sex, "male")' in said.found[0]
    people = pd.DataFrame({"sex": ["male", "female"], "x": 1})
    assert list(logit(stated.predict(people))) == pytest.approx([0, 1.1])


def test_a_woman_coded_2_has_her_own_vascular_age(typed):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"age": rng.uniform(30, 80, 500), "sex": rng.integers(1, 3, 500)})
    people["x"] = rng.normal(size=500)
    model = typed("terms: {age: 0.05, sex: -0.6, x: 0.3}")
    columns = {name: people[name].to_numpy(float) for name in people}
    saved = Packaging(reference={"x": 0}).applied_to(model, columns)
    two = {"age": np.array([60.0, 60]), "sex": np.array([1.0, 2]), "x": np.zeros(2)}
    assert list(VascularAge.of(saved, None).of_people(two)) == pytest.approx([60, 60], abs=0.1)
