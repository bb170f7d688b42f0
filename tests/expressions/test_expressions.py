import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recalsim.arrays import Factor
from recalsim.columns.units import analyte_of, convert
from recalsim.documents.settings import Section
from recalsim.errors import InputError
from recalsim.expressions import Expression

NAN = np.nan
COLUMNS = {
    "x": np.array([1.0, 2.0, NAN, 4.0]),
    "lambda": np.array([0.0, 1.0, 0.0, 1.0]),
    "sample.yr": np.array([1.0, 2.0, 3.0, 4.0]),
    "heart rate": np.array([60.0, 70.0, 80.0, 90.0]),
    "smoking": Factor(np.array([0, 2, 1, -1]), ("never", "Ex smoker", "current")),
    "sex": Factor(np.array([0, 1, 1, 0]), ("F", "M")),
}
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def value(text, columns=COLUMNS):
    return Expression.parse(text).evaluate(columns)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", [-1, -4, NAN, -16]),
        ("2^3^2 + 0*lambda", [512] * 4),
        ("2*x^-1", [2, 1, NAN, 0.5]),
        ("x^0", [1, 1, NAN, 1]),
        ("ln(x)^2 - log(x)**2", [0, 0, NAN, 0]),
        ("8 / 4 / 2 - 1 - 1", [-1] * 4),
        ("sample.yr + `heart rate`", [61, 72, 83, 94]),
        ("x >= 2", [0, 1, NAN, 1]),
        ("x != 2", [1, 0, NAN, 1]),
        ("1 < x <= 2", [0, 1, NAN, 0]),
        ("x in [1, 4]", [1, 0, NAN, 1]),
        ("x > 1 and lambda", [0, 1, 0, 1]),
        ("x > 1 | lambda", [0, 1, NAN, 1]),
        ("missing(x) or x > 3", [0, 0, 1, 1]),
        ("not x > 1", [1, 0, NAN, 0]),
        ("min(x, 3, 5) + max(x, 3)", [4, 5, NAN, 7]),
        ("ifelse(lambda, x, 9)", [9, 2, 9, 4]),
        ("ifelse(x > 1, ifelse(x > 2, 'c', 'b'), 'a') in ['a', 'c']", [1, 0, NAN, 1]),
        ("smoking == ' ex  SMOKER'", [0, 0, 1, NAN]),
        ('smoking not in ["never", "current"]', [0, 0, 1, NAN]),
        ('sex = "male"', [0, 1, 1, 0]),
        ('lambda == "yes"', [0, 1, 0, 1]),
    ],
)
def test_worked_by_hand(text, expected):
    np.testing.assert_allclose(value(text), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('smoking == "curent"', 'Did you mean "current"'),
        ("lambda == current", "needs quotes"),
        ("ifelse(lambda, 'a', x)", "Quote all"),
        ("smoking + 1", "holds text"),
        ("log(lambda)", "lambda is 0"),
        ("sqrt(-x)", "no finite value"),
        ("9^9^9^9", "no finite value"),
        ("heart rate", "backticks"),
        ("lg(x)", 'Did you mean "log"'),
        ("log(x, 2)", "takes 1 argument"),
        ("(x", "ends too soon"),
        ("rcs(x, 4) + 1", "only be a model's term"),
        ("cut(x, [3, 1])", "rising"),
        ("__import__('os').system('true')", "no function"),
        ("x.__class__", "no column"),
        ("[i for i in x]", "out of place"),
        ("(" * 2000 + "x" + ")" * 2000, "nested more than"),
        ("-" * 2000 + "x", "nested more than"),
        ("x" + "+x" * 2000, "nested more than"),
        ("0<(" * 30 + "x" + ")<1" * 30, "between two others"),
        ("x" * 6000, "over the limit"),
    ],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        value(text)


def test_a_level_that_nobody_has_is_no_misspelling_if_it_is_the_other_sex_or_answer():
    one = {name: column[:1] for name, column in COLUMNS.items()}
    assert value('sex == "male" or lambda == "yes" or x == "3"', one) == [0]
    with pytest.raises(InputError, match='no level "no"'):
        value('x == "no"')


def test_a_value_at_a_cut_point_is_in_the_band_above():
    bands = value("cut(x, [2, 3])")
    assert bands.levels == ("<2", "2 to <3", ">=3")
    assert bands.codes.tolist() == [0, 1, -1, 2]


def test_as_a_setting_and_in_a_worker():
    class Rule(Section):
        keep: Expression

    rule = Rule.model_validate({"keep": 'ln(x) > 1 & sex == "M"'})
    assert rule.content() == {"keep": 'ln(x) > 1 & sex == "M"'}
    assert (rule.keep.names, rule.keep.text_names) == (("x", "sex"), ("sex",))
    assert pickle.loads(pickle.dumps(rule.keep)) == Expression.parse('log(x)>1 and sex=="M"')


arithmetic = st.recursive(
    st.sampled_from(["a", "b", "2.0", "0.5", "3e0"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["+", "-", "*", "/", "^"]), inner).map(" ".join),
        inner.map("({})".format),
        inner.map("-{}".format),
        inner.map("abs({})".format),
    ),
    max_leaves=10,
)


@seeded
@given(arithmetic)
def test_arithmetic_agrees_with_python(text):
    try:
        expected = eval(text.replace("^", "**"), {"a": 1.5, "b": 0.75, "abs": np.fabs})
    except (ArithmeticError, TypeError):
        return
    if not isinstance(expected, complex) and np.isfinite(expected):
        found = value(text, {"a": np.array([1.5]), "b": np.array([0.75])})
        assert found[0] == pytest.approx(expected, rel=1e-9, abs=1e-9)


WORDS = "x sex smoking 1 1e999 'M' ( ) [ ] , + - ^ == < in not and cut( factor( log( missing( ` \""


@settings(seeded, max_examples=1000)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=7).map(" ".join) | st.text(max_size=12))
def test_any_text_gives_a_column_or_a_message(text):
    try:
        result = value(text)
    except InputError:
        return
    assert len(result) == 4


def test_units():
    assert convert(200.0, "mg/dl", "mmol/L", "total_cholesterol") == pytest.approx(5.172)
    assert convert(6.5, "%", "mmol/mol", "hba1c") == pytest.approx(48, abs=0.5)  # the usual cut
    assert convert(53.0, "mmol/mol", "proportion", "hba1c") == pytest.approx(0.07, abs=1e-4)
    assert [analyte_of(name) for name in ("HbA1c (%)", "hba1c_change")] == ["hba1c", None]
    assert convert(88.4, "µmol/L", "mg/dL", "creatinine") == pytest.approx(1)
    assert convert(60.0, "month", "years") == 5
    assert convert(np.array([730.5]), "days", "y") == [2]
    with pytest.raises(InputError, match="analyte must be known"):
        convert(1.0, "mg/dL", "mmol/L", "marker")
    with pytest.raises(InputError, match="cannot be converted"):
        convert(1.0, "kg", "cm")
