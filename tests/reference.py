"""R's values and the cohorts behind them. Tests that need the shared folder skip without it."""

import json
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
DATA = ROOT / "scenarios" / "data"


def shared(relative):
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs the shared folder's {relative}")
    return path


def shared_table(relative):
    return pd.read_csv(shared(relative))


@cache
def values(case):
    """R's values for a case, by dotted key. Those of the shipped cohorts are kept here."""
    if case == "rotterdam_gbsg":
        return json.loads((ROOT / "tests" / "data" / f"{case}.json").read_text())
    entries = json.loads(shared(f"reference/values/{case}.json").read_text())
    return {key: entry["value"] for key, entry in entries.items()}


def cohort(name):
    path = DATA / f"{name}.csv"
    if not path.exists():
        path = shared(f"reference/data/{name}.csv")
    return pd.read_csv(path)


def predictions(case):
    return shared_table(f"reference/predictions/{case}.csv")
