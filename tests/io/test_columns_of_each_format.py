"""What each format marks as a date, a gap or a percentage is read so. All files are synthetic."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import reference
from cohort_files import load, values

from recalsim.cohorts import Need, PredictorFile, load_predictors
from recalsim.errors import InputError

FOLDER = reference.ROOT / "tests" / "data" / "formats"
X = [10, 20, None, 40, 50, 60]
SHARES = [0.07, 0.12, 0.3, 0.05, 0.21, 0.02]


def days(*dates):
    return [np.datetime64(date, "D").astype(int) if date else None for date in dates]


JANUARY = days(*(f"2020-01-0{day}" for day in range(1, 7)))
NEW_YEAR = [day + days("2009-12-29")[0] for day in range(6)]


def read(file, name="x", kind="any", unit=None, **settings):
    needs = {name: Need(kind, unit, required=False)}
    return values(load(file, needs, **settings).cohort.columns[name])


def frame(x):
    return pd.DataFrame({"time": 1.0, "event": 1, "x": x})


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("date_format.dta", NEW_YEAR),
        ("date_format.sav", NEW_YEAR),
        ("posix_sydney.rds", JANUARY),
        ("haven_spss.rds", [120, 130, None, 140, 150, None]),
        ("intmatrix_na.rds", [1, None, 3, 4, 5, 6]),
        ("lglmatrix_na.rds", [0, 0, None, 1, 1, 1]),
        ("percent_cells.xlsx", SHARES),
        ("haven_chr.rds", ["Male", "Female", "Male", "Male", "Female", "Female"]),
        ("tmerge.rds", [1, 2, 3, 4, 5, 6]),
        ("windows_label.xpt", [1] * 6),
        ("months.parquet", days(*(f"2020-0{month}-01" for month in range(1, 7)))),
        *((f"unused_{z}.rds", X) for z in ("addNA", "date9999", "dateInf", "df")),
        *((file, X) for file in ("grouped.rds", "zstd.rds", "keyed.rds", "one.rda", "kinds.rds")),
    ],
)
def test_files_of_six_people(file, expected):
    assert read(FOLDER / file) == expected
    everything = load_predictors(PredictorFile(file=FOLDER / file), ["x"])
    assert values(everything.columns["x"]) == expected
    assert len(everything.frame.to_csv().splitlines()) == 7


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, [*JANUARY[:5], None]) for name in ("idate", "auckland", "zoneless", "parts")),
        *((name, X) for name in ("hmisc", "ranged", "deferred")),
        *((name, ["b", "a", None, "b", "a", "c"]) for name in ("ordered", "gapped")),
        ("scaled", [0, 1, None, 3, 4, 5]),
        ("named", [1, 2, None, 4, 5, 6]),
        ("weeks", [10.5, 14, 21, 28, 35, 42]),
        ("falling", [6, 5, 4, 3, 2, 1]),
        ("text", ["Köln", "Bonn", None, "Bonn", "Bonn", "Bonn"]),
        ("nothing", [None] * 6),
    ],
)
def test_columns_that_r_wrote(name, expected):
    # By tests/data/formats/write.R.
    assert read(FOLDER / "kinds.rds", name) == expected


@pytest.mark.parametrize("name", ["surv", "listed", "packed", "period"])
def test_a_column_of_several_values_is_refused_if_used(name):
    with pytest.raises(InputError, match=f'"{name}" holds lists'):
        read(FOLDER / "kinds.rds", name)


def test_a_workspace_of_two_data_frames_is_refused():
    with pytest.raises(InputError, match='data frames "six", "other"'):
        load(FOLDER / "two.RData")


def test_far_and_endless_dates_compare_rightly_and_may_be_missing():
    path = FOLDER / "kinds.rds"
    assert load(path, eligibility=['endless > "2100-01-01"']).rows.tolist() == [1, 2]
    assert read(path, "endless", missing_codes=["9999-12-31"])[:2] == [JANUARY[0], None]
    with pytest.raises(InputError, match="placeholder"):
        load(path, time={"entry": "idate", "exit": "endless"}, eligibility=["time < 4"])


@pytest.mark.parametrize("name", ["zoneless", "nowhere"])
def test_a_time_with_no_zone_is_noted(name):
    assert "UTC" in load(FOLDER / "kinds.rds", [name]).notes[0]
    assert "UTC" not in str(load(FOLDER / "kinds.rds", ["auckland"]).notes)


def test_a_stated_unit_wins_over_a_durations_own():
    def years(file, column, **unit):
        return load(FOLDER / file, time={"column": column, **unit}).cohort.time

    assert years("difftime_years.rds", "time", unit="years") == pytest.approx(
        [1, 2, 3, 4, 5, 10], abs=0.002
    )
    time = np.array([1.5, 2, 3, 4, 5, 6])
    assert years("kinds.rds", "duration") == pytest.approx(time)
    assert years("kinds.rds", "secs") == pytest.approx(time)
    assert years("kinds.rds", "weeks") == pytest.approx(time * 7 / 365.25)
    assert years("kinds.rds", "weeks", unit="weeks") == pytest.approx(time * 7 / 365.25)
    with pytest.raises(InputError, match=r'in secs. Remove "unit"'):
        years("kinds.rds", "secs", unit="days")


SPSS_DAY = (np.datetime64("2010-07-01") - np.datetime64("1582-10-14")).astype(int) * 86_400
DISPLAYS = [
    *(("dta", shown, 18444) for shown in ("%td", "%-tdMonth_dd,_CCYY", "%dM_d,_CY", "%tdnn/dd/YY")),
    *(("dta", shown, 18444 * 86_400_000) for shown in ("%tc", "%tCDDmonCCYY_HH:MM")),
    *(("dta", f"%t{unit}", count) for unit, count in (("m", 606), ("q", 202), ("h", 101))),
    *(("sav", f"{shown}11", SPSS_DAY) for shown in ("ADATE", "QYR", "MOYR", "WKYR", "JDATE")),
    *(
        ("xpt", shown, 18444)
        for shown in ("MONYY7.", "WORDDATE18.", "E8601DA10.", "YYQ6.", "YEAR4.")
    ),
    *(("xpt", shown, 18444 * 86_400) for shown in ("DATETIME22.3", "DTDATE9.", "E8601DZ20.")),
]


def statistical(path, x, shown):
    write = getattr(pyreadstat, "write_" + path.suffix[1:].replace("xpt", "xport"))
    write(frame([float(x), np.nan]), path, variable_format={"x": shown})
    return path


@pytest.mark.parametrize(("suffix", "shown", "count"), DISPLAYS)
def test_any_date_format_marks_a_date(suffix, shown, count, tmp_path):
    assert read(statistical(tmp_path / f"a.{suffix}", count, shown)) == days("2010-07-01", None)


@pytest.mark.parametrize(
    ("name", "shown", "count", "expected"),
    [
        ("a.dta", "%tw", 50 * 52 + 2, *days("2010-01-15")),
        ("a.dta", "%td", -21914, *days("1900-01-01")),
        ("a.dta", "%ty", 2010, 2010),
        ("a.sav", "MONTH3", 7, 7),
        ("a.sav", "DTIME11", 36 * 3600, 1.5),
        ("a.xpt", "DOLLAR8.", 7, 7),
    ],
)
def test_other_display_formats(name, shown, count, expected, tmp_path):
    assert read(statistical(tmp_path / name, count, shown)) == [expected, None]


def test_dates_that_are_compared_with_a_number_are_a_doubt(caplog):
    load(frame([18260, 18265]), eligibility=["x >= 420"])
    assert "days since 1970" not in caplog.text
    load(FOLDER / "date_format.dta", eligibility=["x >= 420"])
    assert "days since 1970" in caplog.text


def test_only_dates_are_compared_with_a_date():
    rule = ['x >= "2010-01-01"']
    assert load(FOLDER / "date_format.dta", eligibility=rule).rows.tolist() == [3, 4, 5]
    with pytest.raises(InputError, match='"x" is compared with a date'):
        load(frame([18260, 18265]), eligibility=rule)


@pytest.mark.parametrize("zone", ["Australia/Sydney", "America/Los_Angeles"])
def test_dates_keep_their_own_zone(zone, tmp_path):
    people = frame(pd.date_range("2020-01-01", periods=6, tz=zone))
    people.to_parquet(tmp_path / "a.parquet")
    people.to_csv(tmp_path / "a.csv")
    for file in (people, people.astype(object), tmp_path / "a.parquet", tmp_path / "a.csv"):
        assert read(file) == JANUARY


def test_periods_and_bands_from_pandas(tmp_path):
    frame(pd.PeriodIndex(["2020-02", None], freq="M")).set_index("x").to_parquet(tmp_path / "a.pq")
    assert read(tmp_path / "a.pq") == days("2020-02-01", None)
    assert read(frame(pd.PeriodIndex(["2020Q2", None], freq="Q"))) == days("2020-04-01", None)
    assert read(frame(pd.cut([3, 15], [0, 10, 20]))) == ["(0, 10]", "(10, 20]"]


def sheet(tmp_path, cells, shown=None, merged=None):
    book = openpyxl.Workbook()
    book.active.title = "About"
    data = book.create_sheet("Data")
    for row in (["The cohort"], ["time", "event", "x", "z"], *([1, 1, x, "=1+1"] for x in cells)):
        data.append(row)
    for row, code in enumerate(shown or [], 3):
        data.cell(row, 3).number_format = code
    for span in ["A1:D1", *([merged] if merged else [])]:
        data.merge_cells(span)
    book.save(tmp_path / "a.xlsx")
    return tmp_path / "a.xlsx"


@pytest.mark.parametrize("given", [{}, {"percent": True}, {"unit": "%"}])
def test_percent_cells_are_divided_once(given):
    path, columns = FOLDER / "percent_cells.xlsx", {"x": given}
    assert read(path, kind="risk", columns=columns) == SHARES
    assert read(path, unit="%", columns=columns) == pytest.approx([7, 12, 30, 5, 21, 2])


def test_which_cells_are_percentages(tmp_path):
    def percent(cells, shown):
        return read(sheet(tmp_path, cells, shown), columns={"x": {"percent": True}})

    assert percent([0.07, 1, None], ["0.0%", "0.000\\ %", "General"]) == [0.07, 1, None]
    assert percent([7, 12], ['0"%"', "0\\%"]) == [0.07, 0.12]
    with pytest.raises(InputError, match=r"line 4: .*others are percentages"):
        percent([0.07, 12], ["0%", "General"])


def rewritten(path, *changes):
    with zipfile.ZipFile(path) as old:
        parts = {name: old.read(name).replace(b"<v />", b"<v/>") for name in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for name, xml in parts.items():
            for before, after in changes:
                xml = xml.replace(before, after)
            new.writestr(name, xml.replace(b"<v/>", b"<v></v>"))
    return path


@pytest.mark.parametrize("stored", [b"<v/>", b"", b"<v>0</v>"])
def test_a_formula_that_was_never_worked_out_is_named(stored, tmp_path):
    path = rewritten(sheet(tmp_path, [5, "=2*3"]), (b"<v></v>", b"<v/>"), (b"<v/>", stored))
    with pytest.raises(InputError, match='cell C4, in column "x", has a formula'):
        read(path)
    assert len(load(path).cohort) == 2


@pytest.mark.parametrize(
    ("cell", "expected"),
    [(b'"C4"><f>2*3</f><v>0</v>', 0), (b'"C4" t="str"><f>2*3</f><v></v>', None)],
)
def test_a_formula_gives_its_stored_value(cell, expected, tmp_path):
    changes = (b"<v></v>", b"<v/>"), (b'"C4"><f>2*3</f><v/>', cell), (b' fullCalcOnLoad="1"', b"")
    assert read(rewritten(sheet(tmp_path, [5, "=2*3"]), *changes)) == [5, expected]


def test_a_merged_cell_is_named(tmp_path):
    path = sheet(tmp_path, [5, 6, 6], merged="C4:C5")
    with pytest.raises(InputError, match='cell C5, in column "x", is merged'):
        read(path)
    assert len(load(path).cohort) == 3


IDS = [f"NHS{number}" for number in range(4001, 4013)]


@pytest.mark.parametrize(
    "settings",
    [
        {"event": "x"},
        {"needs": {"x": Need("binary")}},
        {"needs": {"x": Need("number")}},
        {"needs": {"x": Need("category", levels=("a", "b"))}},
        {"needs": ["x"], "columns": {"x": {"levels": ["a", "b"]}}},
        {"needs": {"n": Need("binary")}},
        {"needs": {"n": Need("risk")}},
        {"eligibility": ['x == "someone"']},
    ],
)
def test_an_error_shows_no_identifier(settings):
    with pytest.raises(InputError) as raised:
        load(frame(IDS).assign(n=range(4001, 4013)), **settings)
    assert not any(person[3:] in str(raised.value) for person in IDS)


@pytest.mark.parametrize(
    "text", [",".join(IDS) + "\n" + "1," * 11 + "1\n", "NHS4001,Ann,2.5,1\n" * 3]
)
def test_a_row_of_people_is_not_listed_as_column_names(text, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match="has no column") as raised:
        load(tmp_path / "a.csv")
    assert "NHS" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n30,5\n40,25\n", [30.5, 40.25]),
        ("x;b, c\n1,5;2\n3;4\n", [1.5, 3]),
        ("x\n1.250\n", [1.25]),
    ],
)
def test_the_rows_settle_a_tie_between_separators(text, expected, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    read = load_predictors(PredictorFile(file=tmp_path / "a.csv"), ["x"])
    assert values(read.columns["x"]) == expected
