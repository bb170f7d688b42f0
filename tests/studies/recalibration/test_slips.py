"""What a hurried user may write when moving a model between two files. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest

import recalsim
from recalsim.errors import InputError

NOISE = [f"z{j}" for j in range(15)]


def people(n, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 17)), columns=["age", "sbp", *NOISE])
    onset = rng.exponential(30 * np.exp(-0.5 * frame["age"] - 0.3 * frame["sbp"]))
    return frame.assign(time=onset.clip(max=20), event=(onset < 20) * 1)


A, B = people(800, 1), people(800, 2)


def move(a=A, b=B, **keys):
    scenario = {"study": "recalibration", "horizon": 12, "terms": ["age", "sbp"]}
    scenario |= {"cohorts": {"a": a, "b": b}, "transport": [{"from": "a", "to": "b"}]}
    return recalsim.run(scenario | {"variants": ["SCM"]} | keys)


def test_cohorts_in_two_units_of_time_are_stopped():
    a = {"data": A.assign(months=A["time"]), "time": "months", "event": "event"}
    b = {"data": B.assign(years=B["time"]), "time": "years", "event": "event"}
    with pytest.raises(InputError, match="in years here, but in months in another cohort"):
        move(a, b)


def test_a_remedy_in_the_cohort_of_its_source_is_scored_on_people_that_neither_saw():
    keys = {"terms": ["age", *NOISE], "variants": ["SCM", "BASELINE"]}
    result = move(a=people(200, 3), transport=[{"from": "a", "to": "a"}], **keys)
    slopes = result.estimates("calibration_slope").dropna(subset="calibration_slope")
    apparent, held_out = slopes["calibration_slope"]
    assert held_out < 0.75 < apparent
    cut = move(a=people(200, 3), transport=[{"from": "a", "to": "a"}], local_n=100, **keys)
    assert any("flatters its remedies" in text for text in cut.findings)


def test_imputation_keeps_the_table_of_updates():
    def gappy(frame):
        data = frame.assign(sbp=frame["sbp"].mask(frame.index % 5 == 0))
        missing = {"method": "chained", "imputations": 3}
        return {"data": data, "time": "time", "event": "event", "missing": missing}

    result = move(gappy(A), gappy(B), variants=["BASELINE", "SLOPE"])
    assert result.tables["updates"]["model"].tolist() == ["BASELINE", "SLOPE"]


def test_a_misspelt_unit_of_a_typed_ratio_is_refused():
    typed = {"X": {"coefficients": "source", "hazard_ratios": {"age": 1.8}}}
    with pytest.raises(InputError, match='"per" names "Age"'):
        move(per={"Age": 10}, variants=[typed])


def test_a_forgotten_time_and_a_formula_are_pointed_out():
    a, b = ({"data": one, "event": "event"} for one in (A, B))
    assert any("No follow-up time was given" in text for text in move(a, b).findings)
    assert "write [age, sbp]" in move(terms=["age + sbp"]).doubts[0]


def test_a_shifted_model_is_not_called_unchanged():
    assert any("Moved unchanged" in text for text in move().findings)
    shifted = move(variants=[{"SCM": {"shift": 0.05}}])
    assert not any("Moved unchanged" in text for text in shifted.findings)
