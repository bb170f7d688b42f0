"""The gbsg cohort, saved in each format and each spelling, is the same cohort."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import rdata
import reference
from cohort_files import load, values

from recalsim.cohorts import Need, PredictorFile, expression_needs, load_predictors
from recalsim.errors import InputError
from recalsim.expressions import Expression
from recalsim.io import table as limits

NUMBERS = ["age", "meno", "grade3", "nodes", "pgr", "hormon"]
SIZES = ["<=20", "20-50", ">50"]
GBSG = pd.read_csv(reference.DATA / "gbsg.csv", converters={"time": float})  # to the last bit
LABELS = {
    "size": dict(enumerate(SIZES, 1)),
    "event": {0: "alive", 1: "relapsed"},
    "meno": {0: "before", 1: "after"},
}
CODED = GBSG.assign(size=GBSG["size"].map(SIZES.index) + 1)
FACTORS = GBSG.astype({"size": "category"})


def assert_gbsg(file, digits=None, **settings):
    cohort = load(file, [*NUMBERS, "size"], **settings).cohort
    np.testing.assert_allclose(cohort.time, GBSG.time, rtol=10.0**-digits if digits else 0)
    assert len(set(cohort.time)) == GBSG.time.nunique()
    assert cohort.event.tolist() == GBSG.event.tolist()
    assert list(cohort.columns["size"].levels) == SIZES
    assert {name: values(column) for name, column in cohort.columns.items()} == {
        name: GBSG[name].tolist() for name in cohort.columns
    }


FORMATS = {
    "a.csv": lambda path: GBSG.to_csv(path, index=False),
    "A.CSV.GZ": lambda path: GBSG.to_csv(path, index=False, compression="gzip"),
    "a.tsv": lambda path: GBSG.to_csv(path, sep="\t"),
    "a.tsv.gz": lambda path: GBSG.to_csv(path, sep="\t", index=False),
    "a.parquet": lambda path: GBSG.to_parquet(path),
    "sorted.parquet": lambda path: FACTORS.to_parquet(path),
    "a.dta": lambda path: GBSG.to_stata(path, write_index=False),
    "encoded.dta": lambda path: FACTORS.to_stata(path, version=118),
    "labelled.dta": lambda path: pyreadstat.write_dta(CODED, path, variable_value_labels=LABELS),
    "a.sav": lambda path: pyreadstat.write_sav(GBSG, path),
    "labelled.sav": lambda path: pyreadstat.write_sav(CODED, path, variable_value_labels=LABELS),
    "a.zsav": lambda path: pyreadstat.write_sav(GBSG, path, compress=True),
    "8.xpt": lambda path: pyreadstat.write_xport(GBSG, path),
    "5.xpt": lambda path: pyreadstat.write_xport(
        GBSG.rename(columns=str.upper), path, file_format_version=5
    ),
    "a.rds": lambda path: rdata.write_rds(path, GBSG.astype({"size": object})),
    "factor.rds": lambda path: rdata.write_rds(path, FACTORS, compression="xz"),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_bits(name, tmp_path):
    FORMATS[name](tmp_path / name)
    assert_gbsg(tmp_path / name)


@pytest.mark.parametrize("name", ["gbsg.sas7bdat", "gbsg.rds", "gbsg_labelled.rds"])
def test_files_that_r_wrote(name):
    # By tests/data/formats/write.R.
    assert_gbsg(reference.ROOT / "tests" / "data" / "formats" / name)


@pytest.mark.parametrize("frame", [GBSG, FACTORS, GBSG.convert_dtypes(), GBSG.astype(object)])
def test_data_frames(frame):
    assert_gbsg(frame)


def text(frame=GBSG, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def words(name, no, yes):
    return GBSG.assign(**{name: GBSG[name].map({0: no, 1: yes})})


HEADER, *LINES = text().splitlines(keepends=True)
PAD = "," * (GBSG.shape[1] - 1)
SPELLINGS = {
    "semicolons": text(sep=";"),
    "bars": text(sep="|"),
    "spaces": text(sep=" "),
    "decimal commas": text(sep=";", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "grouped digits": text(GBSG.assign(pgr=GBSG.pgr.map("{:,}".format))),
    "German": text(
        GBSG.assign(pgr=GBSG.pgr.map("{:,}".format).str.replace(",", ".")), sep=";", decimal=","
    ),
    "all quoted": text(quoting=1),
    "Windows": text(GBSG.assign(Städt="Köln – Süd")).replace("\n", "\r\n").encode("cp1252"),
    "old Mac": text().replace("\n", "\r"),
    "UTF-16": text(sep="\t").encode("utf-16"),
    "byte-order mark": text(GBSG.drop(columns="id")).encode("utf-8-sig"),
    "title": 'The 12" cohort; by time, age\nExported today\n\n' + text(),
    "padded title": f"Cohort{PAD}\n{PAD}\n" + text(),
    "separator line": "sep=;\n" + text(sep=";"),
    "empty rows": "".join([HEADER, "\n", *LINES[:300], f"{PAD}\n  \n", *LINES[300:], f"{PAD}\n\n"]),
    "footer": text() + "\nSource: the trial office, 1994\n(686 rows affected)\n",
    "time stamp": text() + "\n2020-04-03 12:00\n",
    "padded footer": text() + f"End of report{PAD}\n",
    "footer above many empty rows": text() + f"End of report{PAD}\n" + f"{PAD}\n" * 99,
    "totals": text() + "Total,2111.9,299,36394,396,,161,3437,75457,66029,246\n",
    "units": HEADER + ",years,,years,,mm,,,fmol/L,fmol/L,\n" + "".join(LINES),
    "header again": "".join([HEADER, *LINES[:400], HEADER, *LINES[400:]]),
    "upper case names": HEADER.upper() + "".join(LINES),
    "stray spaces": text().replace(",", " , "),
    "row names": '"' + HEADER.replace(",", '","').replace("\n", '"\n')
    + "".join(f'"{i}",{line}' for i, line in enumerate(LINES)),
    "closing separator": HEADER + "".join(LINES).replace("\n", ",\n"),
    "last empty cells left out": text(GBSG.assign(remark=["", "", "seen"] * 228 + ["", ""]))
    .replace(",\n", "\n"),
    "header padded past the rows": HEADER.replace("\n", ",,\n") + "".join(LINES),
    "spaces before quoted cells": text(quoting=1).replace('","', '", "'),
    "accounting format": text(GBSG.assign(pgr=GBSG.pgr.map(" {:,} ".format))),
    "cell over lines": text(GBSG.assign(remark="seen,\nthen lost to view")),
    "yes and no": text(words("event", "No", "YES").assign(meno=words("meno", "n", "Y").meno)),
    "true and false": text(GBSG.astype({"event": bool, "hormon": bool})),
    "whole numbers as decimals": text(GBSG.astype({"event": float}), sep=";", decimal=","),
}  # fmt: skip


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_bits(name, tmp_path):
    content = SPELLINGS[name]
    (tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert_gbsg(tmp_path / "a.csv")


def test_a_very_wide_file(tmp_path):
    names = ",".join(f"measurement_{i}" for i in range(15_000))
    (tmp_path / "a.csv").write_text(f"{names},time,event\n" + ("1," * 15_000 + "2.5,1\n") * 40)
    assert load(tmp_path / "a.csv").cohort.time.tolist() == [2.5] * 40


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbook_with_a_cover_a_title_text_cells_and_totals(tmp_path):
    rows = GBSG.to_numpy().tolist()
    rows[5] = list(map(str, rows[5]))
    data = [["The cohort"], [], list(GBSG), *rows[:9], [], *rows[9:], [], ["Total", 2111, 299]]
    # openpyxl writes 16 digits.
    assert_gbsg(workbook(tmp_path / "a.xlsx", About=[["time", "years"]], Data=data), digits=15)


def test_two_sheets_with_the_columns_need_a_choice(tmp_path):
    sheets = {name: [["time", "event"], [time, 1]] for name, time in (("Men", 1), ("Women", 2))}
    path = workbook(tmp_path / "a.xlsx", **sheets)
    with pytest.raises(InputError, match=r'(?s)"Men", "Women".*sheet: Men'):
        load(path)
    assert load(path, sheet="women").cohort.time == [2]
    with pytest.raises(InputError, match='Did you mean "Women"'):
        load(path, sheet="Woman")


def test_a_far_off_cell_is_refused_before_the_sheet_is_held(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["time", "event"])
    book.active["XFD1048576"] = 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="stray cell"):
        load(tmp_path / "a.xlsx")


def test_labelled_columns_answer_to_codes_and_to_labels(tmp_path):
    FORMATS["labelled.dta"](path := tmp_path / "a.dta")
    by_code = load(path, {"size": Need("number")}, eligibility=["size >= 2"]).cohort
    codes = {"column": "event", "event": "Relapsed", "censored": "alive"}
    by_label = load(path, eligibility=['size != "<=20"'], event=codes).cohort
    terms = expression_needs([Expression.parse("log(size)")])
    assert values(load(path, terms).cohort.columns["size"]) == CODED["size"].tolist()
    assert set(by_code.columns["size"]) == {2, 3}
    assert (
        by_code.event.tolist() == by_label.event.tolist() == CODED.event[CODED["size"] > 1].tolist()
    )


def test_single_precision_keeps_the_number_that_was_typed(tmp_path):
    frame = pd.DataFrame({"time": np.float32([0.1, 4.7]), "event": [1, 0]})
    frame.to_stata(tmp_path / "a.dta")
    assert load(tmp_path / "a.dta").cohort.time.tolist() == [0.1, 4.7]


@pytest.mark.parametrize(
    "suffix", ["csv", "csv.gz", "xlsx", "dta", "sav", "xpt", "sas7bdat", "rds", "parquet", "xls"]
)
@pytest.mark.parametrize("content", [b"", b"\x1f\x8b\x08 cut short", bytes(range(256)) * 9])
def test_damaged_files_are_refused(suffix, content, tmp_path):
    (path := tmp_path / f"a.{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=f"a.{suffix}"):
        load(path)


@pytest.mark.parametrize("name", ["a.dta", "a.sav", "a.rds", "a.parquet", "a.tsv.gz", "8.xpt"])
def test_a_file_cut_short_is_refused(name, tmp_path):
    FORMATS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 + 1])
    with pytest.raises(InputError):
        load(path)


def test_a_transport_file_of_two_data_sets_is_not_read_as_one(tmp_path):
    FORMATS["5.xpt"](path := tmp_path / "a.xpt")
    whole = path.read_bytes()
    path.write_bytes(whole + whole[240:])  # past the library's three records
    with pytest.raises(InputError, match="holds 2 data sets"):
        load(path)


def test_files_that_unpack_past_the_limit_are_refused(tmp_path):
    swollen = b"time,event\n" + b"1,1\n" * 13_000_000
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(swollen, 1))
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr("xl/sharedStrings.xml", swollen)
    for name in ("a.csv.gz", "a.xlsx"):
        with pytest.raises(InputError, match="limit of 50,000,000 bytes"):
            load(tmp_path / name)


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS", "MAX_BYTES"])
@pytest.mark.parametrize("name", ["a.csv", "a.dta", "a.parquet"])
def test_limits_on_size(limit, name, tmp_path, monkeypatch):
    FORMATS[name](tmp_path / name)
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(InputError, match="limit of 5 "):
        load(tmp_path / name)


def test_predictors_come_back_as_the_user_had_them(tmp_path):
    (tmp_path / "a.csv").write_text("ID,Age,x,x\n007,30.50,NA,1e3\nP8,,,\n010,40,,\nP9,,,\n")
    read = load_predictors(PredictorFile(file=tmp_path / "a.csv"), {"age": Need("number")})
    assert values(read.columns["age"]) == [30.5, None, 40, None]
    assert list(read.frame) == ["ID", "Age", "x", "x"]
    assert read.frame.to_numpy()[:2].tolist() == [["007", "30.50", "NA", "1e3"], ["P8", "", "", ""]]


def test_in_a_file_of_one_column_an_empty_row_is_a_missing_value(tmp_path):
    (tmp_path / "a.csv").write_text('age\n30\n\n""\n40\n\n')
    workbook(tmp_path / "a.xlsx", Ages=[["age"], [30], [], [], [40]])
    for name in ("a.csv", "a.xlsx"):
        read = load_predictors(PredictorFile(file=tmp_path / name), ["age"])
        assert values(read.columns["age"]) == [30, None, None, 40]
