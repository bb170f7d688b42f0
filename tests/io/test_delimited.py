"""Cells as people write them: each is read rightly, or refused with its cause."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import reference
from cohort_files import load, values

from recalsim.cohorts import CohortFile, Need, load_cohort, merge_needs
from recalsim.columns.frames import natural_order, to_column
from recalsim.errors import InputError

SEX = Need("category", levels=("female", "male"))


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        return tmp_path / "a.csv"

    return save


@pytest.fixture
def column(saved):
    def read(cells, need=None, separator=",", name="x", given=None, **settings):
        rows = [["time", "event", name], *(["1", "1", f'"{cell}"'] for cell in cells)]
        path = saved("\n".join(map(separator.join, rows)))
        needs = {name: Need(**vars(need or Need()) | {"required": False})}
        columns = {name: given} if given else {}
        return values(load(path, needs, columns=columns, **settings).cohort.columns[name])

    return read


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "NA", ".", "", "n/a", "#N/A", "NULL", ".a", " ", "-"], [1] + [None] * 9),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1,234,567", "1,000"], [1234567, 1000]),
        (["1\u00a0234,5", "−2", "+3", "1,5E+2"], [1234.5, -2, 3, 150]),
        (["1.234", "5"], [1.234, 5]),
        (["Yes", "no ", "Y", ""], [1, 0, 1, None]),
        (["T", "F"], [1, 0]),
        (["F", "F"], ["F", "F"]),
        (["1", "2", "3+"], ["1", "2", "3+"]),
        (["Never", "never ", "never", "ex  smoker"], ["never"] * 3 + ["ex smoker"]),
        (["None", "Mild"], ["None", "Mild"]),
    ],
)
def test_cells_as_found(cells, expected, column):
    assert column(cells) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["5", "1,234"], r'line 3: column "x" holds "1,234".*\n.*decimal'),
        (["2.5", "3,5"], 'line 3: column "x" holds "3,5"'),
        (["2.5", "7", "~5"], r'line 4: .*"~5", which is not a number.\n.*missing_codes'),
        (["0", "1", "1", "unknown"], '"unknown", which is not a number'),
        (["6", "7", "12", "~5"], '"~5", which is not a number'),
        (["1", "inf"], "line 3: .*infinite"),
        (["12%", "0.5"], "others are percentages"),
        (["1_000", "2", "3"], "not a number"),
    ],
)
def test_doubtful_cells_are_refused(cells, message, column):
    with pytest.raises(InputError, match=message):
        column(cells)


def test_the_decimal_setting_settles_a_doubt(column):
    assert column(["1,234"], decimal=",") == [1.234]
    assert column(["1,234"], decimal=".") == [1234]
    with pytest.raises(InputError, match="decimals or thousands"):
        column(["1.234", "5"], separator=";")
    assert column(["1.234", "5"], separator=";", decimal=",") == [1234, 5]


def test_a_doubt_far_down_the_file_is_met_too(column):
    assert column(["7"] * 300 + ["1.234", "2,5"])[-2:] == [1234, 2.5]
    with pytest.raises(InputError, match="line 302"):
        column(["7"] * 300 + ["seven"])


def test_an_error_counts_titles_empty_rows_and_long_cells(saved):
    path = saved('Title\n\ntime,event,x\n1,1,"a\nb"\n\n,,\n2,0,c\nlate,0,d\n3,1,e\n')
    with pytest.raises(InputError, match='line 9: column "time" holds "late"'):
        load(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("time,event\n", "no rows"),
        ("t\0i\0m\0e\0\n\0", "not plain text"),
        ("1,1\n2,0\n", 'no column "time", "event"'),
        ("tme,event\n1,1\n", 'Did you mean "tme"'),
        ("time,event,time\n1,1,2\n", '2 columns are called "time"'),
        ("time,event\n1,1\n2,5,0\n3,1\n", "line 3: .*this row has 3"),
        ("time,event,x\n1,1,2\n2,0,3\n3.2", "line 4: .*this row has 1"),
        ("time,event,x\n1,1,2\n2,3\n3,1,4\n", "line 3: .*this row has 2"),
        ("time,event,age, years\n1,1,50\n2,0,60\n", "line 2: .*this row has 3"),
        ("x,time,event\na,1,1\nb\nc,2\nd,3,1\ne,4,1,\n", "line 6: .*this row has 4"),
        ("time,event,x,y\n1,1,a,1\n2,0,b\n3,1\n4,1,c,1\n", "line 3: .*this row has 3"),
        ('time,event,x,y\n1,1,a,1\n2,0\n2,0\n3,1,"b\n4,1\n', "quotation mark"),
        ('time,event,x\n1,1,a\n2,0,"b\n3,1,c\n4,1,d\n', "quotation mark"),
        ('time,event,x\n1,1,"a\n2,0,b\n3,1,"c\n4,1,d\n', "quotation mark"),
        ("time,event\n1,1\n-2,0\n", "line 3: .*negative"),
        ("time,event\n1,0\n2,1\n3,2\n", r'line 4: .*holds "2", and.*\n.*competing: \[2\]'),
        ("time,event\n1,1\n2,2\n", 'holds "2", and'),
        ("time,event\n1,dead\n2,alive\n", r'holds "alive" \(one of 2'),
        ("time,event\n1,\n2,\n", "nobody is left"),
    ],
)
def test_bad_files_name_their_cause(text, message, saved):
    with pytest.raises(InputError, match=message):
        load(saved(text))


def test_rows_that_leave_out_their_last_cells_have_gaps_there(saved):
    text = "time,event,x,y\n1,1,5,6\n2,0,7\n\n3,1,8,9\n4,0\n"
    prepared = load(saved(text), {"y": Need(required=False)})
    assert values(prepared.cohort.columns["y"]) == [6, None, 9, None]
    assert prepared.notes[0].startswith("2 rows have fewer cells")
    with pytest.raises(InputError, match=r"line 7: .*negative"):
        load(saved(text + "-1,0\n"))


def test_people_at_either_end_are_not_taken_for_units_or_totals(saved):
    rows = ["Ann,F,unknown,unknown", "Bo,M,1,1", "Cy,F,2,0", "Sum-Yin,F,3,1"]
    path = saved("\n".join(["name,sex,time,event", *rows, "Total,,6,2"]))
    prepared = load(path, missing_codes=["unknown"])
    assert prepared.flow["remaining"].tolist() == [4, 3]


def test_a_level_called_total_is_no_footer(saved):
    path = saved("surgery,time,event\ntotal,1,1\npartial,2,0\ntotal,3,1\n")
    assert len(load(path, ["surgery"]).cohort) == 3


def test_a_level_called_total_is_no_footer_when_sorted_last(saved):
    path = saved("surgery,time,event\n" + "partial,2,0\n" * 300 + "total,1,1\n" * 3)
    assert len(load(path).cohort) == 303


def test_numbers_beside_cells_typed_with_a_comma_keep_their_value():
    frame = pd.DataFrame({"time": [1.234, "2,5", 3], "event": 1})
    assert load(frame).cohort.time.tolist() == [1.234, 2.5, 3]


def test_a_person_with_nothing_recorded_is_counted(saved):
    prepared = load(saved("id,time,event\n1,1,1\n2,,\n,,\n3,2,0\n"))
    assert prepared.flow.remaining.tolist() == [3, 2]


@pytest.mark.parametrize(
    "levels",
    [
        ["<=20", "20-50", ">50"],
        ["<5", "5-9", "10-14", "15+"],
        ["under 40", "40 to 64", "over 64"],
        ["stage 2", "stage 10"],
        ["-2", "-1", "0", "1.5", "10"],
        ["never", "Former", "current"],
        ["asian", "Black", "white"],
    ],
)
def test_levels_take_their_natural_order(levels):
    shuffled = np.random.default_rng(1).permutation(levels).tolist()
    assert natural_order(shuffled) == natural_order(levels[::-1]) == levels
    assert list(to_column(pd.Series(shuffled, dtype="category")).levels) == levels


def test_a_chosen_order_of_levels_is_kept():
    x = pd.Categorical(["a", "b", "c"], categories=["c", "unused", "a", "b"])
    frame = pd.DataFrame({"time": 1, "event": 1, "x": x})
    assert load(frame, ["x"]).cohort.columns["x"].levels == to_column(frame.x).levels == (*"cab",)
    ordered = load(frame, ["x"], columns={"x": {"levels": ["B", "c", "a"]}})
    assert ordered.cohort.columns["x"].levels == (*"Bca",)


def test_levels_are_matched_to_a_models(column):
    assert column(["M", "f", "Female "], SEX) == ["male", "female", "female"]
    assert column(["M", "F"], Need("binary"), name="male") == [1, 0]
    assert column(["2", "1"], SEX, given={"levels": {"male": 1, "female": 2}}) == ["female", "male"]
    smoking = {"levels": {0: ["never", "ex"], 1: "current"}}
    assert column(["ex", "Current"], Need("binary"), given=smoking) == [0, 1]
    assert column(["NA", "EU"], given={"levels": ["EU", "NA"]}) == ["NA", "EU"]
    assert column(["2", "10"], given={"type": "category"}) == ["2", "10"]


def test_one_level_spelt_two_ways_is_one_level(column):
    assert column(["M", "male", "male", "F.", "female", "female"]) == ["male"] * 3 + ["female"] * 3


@pytest.mark.parametrize(
    ("cells", "need"),
    [(["1", "2"], SEX), (["M", "F"], Need("binary")), (["1", "2"], Need("binary"))],
)
def test_which_code_is_which_is_never_guessed(cells, need, column):
    with pytest.raises(InputError, match="levels: "):
        column(cells, need)


def test_too_many_levels(column):
    with pytest.raises(InputError, match="over 2,000 values"):
        column([f"person {i}" for i in range(2001)])


def test_missing_codes(column):
    assert column(["5", "999", "Refused"], missing_codes=[999, "refused"]) == [5, None, None]
    assert column(["5", "-1.0"], given={"missing_codes": -1}) == [5, None]


def test_percentages_must_be_declared(column):
    with pytest.raises(InputError, match=r"line 3: .*holds 38.2.*\n.*percent: true"):
        column(["0.4", "38.2"], Need("risk"))
    assert column(["0.4", "7"], Need("risk"), given={"percent": True}) == [0.004, 0.07]
    assert column(["0.4%", "57 %"], Need("risk")) == [0.004, 0.57]


def test_columns_are_mapped_derived_and_converted():
    frame = pd.DataFrame({"time": 1, "event": 1, "Total Chol": [200, 250], "HDL": [50, 100]})
    prepared = load(
        frame,
        {"tc": Need("number", "mmol/L"), "ratio": Need(), "hdl": Need()},
        columns={"tc": {"column": "total_chol", "unit": "mg/dL"}},
        derive={"hdl": "hdl / 2", "ratio": "tc / hdl"},
    )
    assert prepared.cohort.columns["tc"] == pytest.approx([5.172, 6.465])
    assert values(prepared.cohort.columns["ratio"]) == [8, 5]
    assert prepared.notes == [
        '"tc" was converted from mg/dL to mmol/L.',
        '"hdl" was derived as hdl / 2.',
        '"ratio" was derived as tc / hdl.',
    ]


def test_follow_up_in_other_units():
    frame = pd.DataFrame({"time": [60, 6], "event": 1})
    assert load(frame, time={"column": "time", "unit": "months"}).cohort.time.tolist() == [5, 0.5]
    assert load(frame).cohort.time.tolist() == [60, 6]
    assert load(frame, columns={"time": {"unit": "months"}}).cohort.time.tolist() == [5, 0.5]
    durations = frame.assign(time=pd.to_timedelta([1461, 0], "D"))
    assert load(durations).cohort.time.tolist() == [4, 0]


def test_round_off_does_not_split_ties():
    time = [0.1 + 0.2, 0.3, 2003.1 - 1998.1, 1 / 3, 1 - 2 / 3, 0.300001]
    found = load(pd.DataFrame({"time": time, "event": 1})).cohort.time
    assert found.tolist() == [0.3, 0.3, 5, 1 / 3, 1 / 3, 0.300001]


DATES = {"entry": "start", "exit": "end"}


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("2020-04-03", "2020-05-13"),
        ("2020/4/3", "2020-05-13T00:00:00Z"),
        ("03/04/2020", "13/05/2020"),
        ("4/3/2020 0:00", "5/13/2020 12:00 AM"),
        ("03.04.2020", "13.05.2020"),
        ("03APR2020", "13MAY2020:00:00:00"),
        ("3 April 2020", "May 13, 2020"),
        ("20200403", "20200513"),
    ],
)
def test_dates(start, end, saved):
    path = saved(f'start,end,event\n"{start}","{end}",1\n')
    assert load(path, time=DATES).cohort.time.tolist() == [40 / 365.25]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("03/04/2020,05/06/2020", "day or the month first.\n.*dates: day_first"),
        ("13/04/2020,2021-01-01,1\n05/16/2020,2021-01-01", "alike"),
        ("2020-02-30,2020-05-01", "not a date"),
        ("2020-13-01,2021-05-01", "not a date"),
        ("13/04/20,13/05/20", "century"),
        ("2020-04-03,2199-12-31", "placeholder"),
        ("43924,43964", "derive"),
        ("2020-04-03,2020-04-02", '"end" is before "start"'),
    ],
)
def test_doubtful_dates_are_refused(row, message, saved):
    with pytest.raises(InputError, match=message):
        load(saved(f"start,end,event\n{row},1\n"), time=DATES)


def test_the_date_setting_settles_a_doubt(saved):
    path = saved("start,end,event\n03/04/2020,05/04/2020,1\n")
    days = [
        load(path, time=DATES, dates=x).cohort.time * 365.25 for x in ("day_first", "month_first")
    ]
    assert np.concatenate(days) == pytest.approx([2, 61])


def test_dates_durations_and_gaps_from_r():
    path, gbsg = reference.ROOT / "tests/data/formats/gbsg.rds", reference.cohort("gbsg")
    for time in ({"entry": "entry", "exit": "exit"}, "stay"):
        assert load(path, time=time).cohort.time == pytest.approx(gbsg.time)
    assert len(load(path, ["nodes_or_na"]).cohort) == (gbsg.nodes > 1).sum()


def test_event_codes():
    frame = pd.DataFrame({"time": 1, "status": ["CVD", "alive", "cvd ", "other", None]})
    codes = {"column": "status", "event": "CVD", "competing": ["other"], "censored": ["alive"]}
    assert load(frame, event=codes).cohort.event.tolist() == [1, 0, 1, 2]
    with pytest.raises(InputError, match=r'"alive" \(one of 2'):
        load(frame, event={"column": "status", "event": "CVD"})


def test_a_data_frame_may_stand_alone_or_under_data():
    frame = pd.DataFrame({"Time": [1, 2], "event": [True, False]})
    assert load_cohort(CohortFile.model_validate(frame)).cohort.time.tolist() == [1, 2]
    for given in (frame[["event"]], {"data": frame, "event": "event"}):
        assert load_cohort(CohortFile.model_validate(given)).cohort.time is None


def test_needs_are_merged_or_refused():
    merged = merge_needs(["x"], {"x": Need("number", "mmHg", required=False)})
    assert merged == {"x": Need("number", "mmHg")}
    with pytest.raises(InputError, match="both as kPa and as mmHg"):
        merge_needs(merged, {"x": Need("number", "kPa")})


def test_workers_import_no_table_library():
    code = "import sys, recalsim.cohorts; sys.exit(len({'pandas', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
