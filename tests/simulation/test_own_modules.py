"""Workers give what the user's own process does, with code from the user's modules."""

import importlib
import os
import sys
import threading

import pytest

import recalsim
from recalsim.errors import UserCodeError

GENERATOR = """
import enum
import pandas as pd
import {0}

Region = enum.Enum("Region", "LOW HIGH")

def people(rng, n, region):
    x, risk = rng.normal(size=n), {0}.risk() if region is Region.LOW else 0.45
    return pd.DataFrame({{"x": x, "event": rng.random(n) < risk * (1 + (x > 0))}})
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Writes the helper, and loads it as a notebook would. Gives the scenario."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    name = f"helper_{tmp_path.name}"

    def written(risk):
        (file := tmp_path / f"{name}.py").write_text(f"def risk(): return {risk}")
        os.utime(file, (1e9, 1e9 + 1000 * risk))
        (tmp_path / f"{name}_people.py").write_text(GENERATOR.format(name))
        importlib.invalidate_caches()
        importlib.reload(importlib.import_module(name))
        own = importlib.import_module(f"{name}_people")
        cohort = {"draw": own.people, "n": 300, "arguments": {"region": own.Region.LOW}}
        scenario = {"study": "recalibration", "cohorts": {"a": cohort, "b": cohort}, "terms": ["x"]}
        scenario |= {"transport": [{"from": "a", "to": "b"}], "variants": ["SCM"]}
        return scenario | {"measures": ["oe"], "replicates": 40}

    yield written
    del sys.modules[name], sys.modules[f"{name}_people"]


def results(scenario, **keys):
    return recalsim.run(scenario, report=False, **keys).results


@pytest.mark.slow
def test_workers_that_are_used_again_follow_a_reloaded_helper(study):
    first = results(study(0.1), workers=2)
    edited = study(0.3)
    assert not first.equals(alone := results(edited, workers=1))
    assert results(edited, workers=2).equals(alone)


@pytest.mark.slow
def test_a_helper_that_a_cluster_lacks_is_named(dask, study, tmp_path):
    with pytest.raises(UserCodeError, match=f'people needs the module "helper_{tmp_path.name}"'):
        results(study(0.1), cluster=dask)


@pytest.mark.slow
def test_a_function_that_cannot_travel_is_named(dask, study):
    scenario, lock = study(0.1), threading.Lock()
    draw = scenario["cohorts"]["a"]["draw"]

    def locked(rng, n, region):
        with lock:
            return draw(rng, n, region)

    scenario["cohorts"]["a"]["draw"] = locked
    with pytest.raises(UserCodeError, match="locked cannot be sent"):
        results(scenario, cluster=dask)
