"""What extracts of health records do to dates, outcomes and codes. All people are synthetic."""

import numpy as np
import pandas as pd
import pytest
from every_study import cohort, people, scenario

import recalsim
from recalsim.errors import InputError

DATED = {"time": {"entry": "start", "exit": "stop"}}


def extract(kind="censored", n=3000):
    frame = people(kind, n)
    days = np.random.default_rng(0).integers(3650, size=n)
    frame["start"] = pd.Timestamp("2000-01-01") + pd.to_timedelta(days, "D")
    frame["stop"] = frame.start + pd.to_timedelta(np.ceil(frame.time * 365.25), "D")
    return frame.assign(risk=1 - np.exp(-0.25 * np.exp(0.7 * frame.x + 0.4 * frame.z)))


def validated(frame, target=DATED, **keys):
    study = {"study": "validation", "horizon": 5, "measures": ["oe"]}
    study |= {"cohort": cohort(frame) | target, "models": {"a": {"risk": "risk"}}}
    return recalsim.run(study | keys, report=False)


def sizes(result):
    rows = result.results.query("measure == 'n' and subgroup != 'all'")
    return dict(zip(rows.subgroup, rows.estimate, strict=True))


def at_random(frame, share):
    return np.random.default_rng(1).random(len(frame)) < share


@pytest.mark.parametrize("code", [0, 1])
def test_follow_up_that_is_blank_by_outcome_stops_the_run(code):
    frame = extract()
    frame.loc[(frame.event == code) & at_random(frame, 0.2), "stop"] = pd.NaT
    with pytest.raises(InputError, match="follow-up is blank in"):
        validated(frame)
    assert validated(frame, DATED | {"confirm": ["stop"]}).doubts == []
    doubts = validated(frame, DATED | {"eligibility": ["stop >= start"]}).doubts
    assert "follow-up is blank in" in doubts[0]


@pytest.mark.parametrize(("share", "doubted"), [(0.005, False), (0.2, True)])
def test_many_blanks_at_random_are_a_doubt(share, doubted):
    frame = extract()
    frame["stop"] = frame.stop.mask(at_random(frame, share))
    assert ["blank outcome" in text for text in validated(frame).doubts] == [True] * doubted


def test_a_blank_for_no_event_stops_the_run():
    frame = extract()
    with pytest.raises(InputError, match="in no other does it mean no event"):
        validated(frame.assign(event=frame.event.replace(0, np.nan)))


@pytest.mark.parametrize(
    ("rule", "doubted"),
    [("time >= 2", True), ("time >= 5 or event == 1", True), ("time > 0", False), ("x > 0", False)],
)
def test_a_rule_on_what_happened_after_entry_is_doubted(rule, doubted):
    frame = extract()
    frame.loc[:30, ["time", "event"]] = 0
    doubts = validated(frame, {"eligibility": [rule]}).doubts
    assert any("after entry" in text for text in doubts) == doubted


def test_a_landmark_is_not_doubted():
    later = {"derive": {"since": "time - 2"}, "time": "since", "eligibility": ["since > 0"]}
    assert validated(extract(), later).doubts == []


@pytest.mark.parametrize(("column", "day"), [("stop", "2099-12-31"), ("start", "1900-01-01")])
def test_a_placeholder_date_stops_the_run(column, day):
    frame = extract()
    frame.loc[(frame.event == 0) & at_random(frame, 0.1), column] = pd.Timestamp(day)
    with pytest.raises(InputError, match=f"{day}, far from all others"):
        validated(frame)


def test_the_end_of_the_study_is_no_placeholder():
    frame, end = extract(), pd.Timestamp("2016-01-01")
    frame = frame.assign(event=frame.event * (frame.stop <= end), stop=frame.stop.clip(upper=end))
    assert validated(frame).doubts == []


def test_first_rows_must_be_the_earliest_by_their_entry():
    first = extract().assign(pid=range(3000))
    later = first[first.time > 2].assign(start=lambda rows: rows.start + pd.Timedelta(days=700))
    target = DATED | {"id": "pid", "repeats": "first"}
    assert validated(pd.concat([first, later]), target).doubts == []
    with pytest.raises(InputError, match="not their earliest"):
        validated(pd.concat([later, first]), target)


@pytest.mark.parametrize("rule", ["{} >= 2003", "{} >= 2003-01-01", "cut({}, [2002, 2004])"])
@pytest.mark.parametrize("column", ["start", "index"])
def test_a_date_without_quotes_is_refused_wherever_it_stands(rule, column):
    target = DATED | {"derive": {"floor": 'max(start, "2000-06-01")', "index": "floor + 365"}}
    for keys in (
        {"target": target | {"eligibility": [rule.format(column)]}},
        {"target": target, "subgroups": [rule.format(column)]},
    ):
        with pytest.raises(InputError, match="holds dates"):
            validated(extract(), **keys)


def test_numbers_that_are_made_of_dates_are_no_dates():
    derive = {"year": "1970 + start / 365.25", "wait": 'start - "2000-01-01"'}
    target = DATED | {"derive": derive, "eligibility": ["year >= 2001", "wait < 2000"]}
    assert validated(extract(), target).doubts == []


def test_subgroups_take_dates_in_quotes():
    frame = extract()
    late = (frame.start >= "2003-01-01").sum()
    by = ['start >= "2003-01-01"', 'cut(start, ["2003-01-01"])']
    found = sizes(validated(frame, subgroups=by))
    assert found['start >= "2003-01-01": 1'] == found["start: >=2003-01-01"] == late


@pytest.mark.parametrize("key", ["sites", "subgroups"])
@pytest.mark.parametrize(
    "codes",
    [("1E01", "10", "3"), ("1.1", "1.10", "2"), ("101", "102", "104", "10A"), (10**17, 10**17 + 1)],
)
def test_codes_of_groups_stay_apart(key, codes, tmp_path):
    frame = extract().assign(unit=np.resize(codes, 3000))
    frame.to_csv(file := tmp_path / "people.csv", index=False)
    target = {"file": str(file), "time": "time", "event": "event"}
    found = sizes(validated(frame, cohort=target, **{key: "unit"}))
    assert found == {f"unit: {code}": 3000 / len(codes) for code in codes}


@pytest.mark.parametrize("study", ["validation", "recalibration"])
def test_a_competing_event_in_only_one_cohort_is_doubted(study):
    source = cohort(people("competing", seed=2))
    (doubt,) = recalsim.run(scenario(study, source=source), report=False).doubts
    assert doubt.startswith("Risks allow for a competing event")
    assert recalsim.run(scenario(study, "competing"), report=False).doubts == []


def test_a_marker_that_stands_for_its_site_is_exposed():
    rng, frame = np.random.default_rng(3), people(n=6000)
    frame["site"] = np.digitize(frame.z, [-1, -0.3, 0.3, 1])
    frame["noise"] = rng.normal(size=6000) + 0.5 * frame.site

    def said(marker):
        study = scenario("marker", target=cohort(frame), markers=[marker], sites="site")
        return " ".join(recalsim.run(study, report=False).findings)

    assert "But within sites" in said("noise")
    frame["site"] = rng.integers(5, size=6000)
    assert "But within sites" not in said("z")


@pytest.mark.parametrize("key", ["sites", "subgroups"])
def test_uneven_follow_up_is_reported_only_where_the_strata_leave_a_gap(key):
    rng, n = np.random.default_rng(4), 40_000
    x, late = rng.normal(size=n), rng.random(n) < 0.5

    def said(lp, known):
        onset = rng.exponential(20 * np.exp(-lp))
        leaves = np.where(late, rng.uniform(0, 5.5, n), 6)
        frame = pd.DataFrame({"time": np.minimum(onset, leaves), "event": 1 * (onset < leaves)})
        frame = frame.assign(late=late, risk=1 - np.exp(-0.25 * np.exp(known)))
        return " ".join(validated(frame, {}, **{key: "late"}).findings)

    assert "comes to about" in said(0.3 * x - 1.5 * late, 0.3 * x)
    assert "comes to about" not in said(0.3 * x - 1.5 * late, 0.3 * x - 1.5 * late)


def test_a_temporal_update_is_not_blamed_for_the_years_before_its_window():
    frame = extract().assign(year=lambda rows: rows.start.dt.year)
    variants = [{"TEMPORAL": {"calendar": "year", "window": [2008, 2016]}}]
    study = scenario("recalibration", target=cohort(frame), variants=variants)
    assert "scored on all calendar time" in " ".join(recalsim.run(study, report=False).findings)


@pytest.mark.parametrize("rule", ["not missing(stop)", {"exclude": "missing(stop)"}])
def test_a_rule_that_asks_for_the_blanks_is_doubted_too(rule):
    frame = extract()
    frame.loc[(frame.event == 0) & at_random(frame, 0.5), "stop"] = pd.NaT
    assert "follow-up is blank in" in validated(frame, DATED | {"eligibility": [rule]}).doubts[0]


@pytest.mark.parametrize(
    "keys",
    [
        {"eligibility": ['sex == "f" and stop > start']},
        {"eligibility": [{"exclude": 'sex == "m" or stop <= start'}]},
        {"derive": {"ill": "start - (onset - 1970) * 365.25"}, "eligibility": ["ill <= 1826"]},
    ],
)
def test_ordinary_rules_raise_no_doubt(keys):
    assert validated(extract().assign(onset=1999), DATED | keys).doubts == []


def test_blanks_in_those_whom_a_rule_removes_anyway_raise_no_doubt():
    frame = extract()
    frame.loc[(frame.sex == "m") & (frame.event == 0), "stop"] = pd.NaT
    assert validated(frame, DATED | {"eligibility": ['sex == "f" and stop > start']}).doubts == []


def test_a_second_placeholder_does_not_hide_the_first():
    frame = extract()
    frame.loc[at_random(frame, 0.1), "start"] = pd.Timestamp("1900-01-01")
    frame.loc[at_random(frame, 0.01), "start"] = pd.Timestamp("1899-12-30")
    with pytest.raises(InputError, match="are 1900-01-01, far from all others"):
        validated(frame)


def test_a_subgroup_that_mixes_codes_with_yes_and_no_has_two_levels():
    frame = extract()
    frame["treated"] = np.resize(["0", "1", "no", "yes"], len(frame))
    assert list(sizes(validated(frame, subgroups=["treated"])).values()) == [1500, 1500]
