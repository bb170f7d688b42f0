"""Small scenarios, and ways to run them and read the results."""

import copy

from click.testing import CliRunner

import recalsim
from recalsim.cli import main

POPULATION = {
    "n": 600,
    "baseline_survival": 0.75,
    "loss": 0.2,
    "predictors": {
        "age": {"mean": 55, "sd": 8, "hazard_ratio": 1.8, "per": 10},
        "smoker": {"prevalence": 0.3, "hazard_ratio": 1.7},
    },
}

SMALL = """\
study: recalibration
horizon: 10
replicates: 20
measures: [gnd, oe]
cohorts:
  north: &north
    n: 600
    baseline_survival: 0.75
    predictors:
      age: {mean: 55, sd: 8, hazard_ratio: 1.8, per: 10}
      sbp: {mean: 140, sd: 20}
      smoking:
        levels: {never: 0.5, ex: 0.2, current: 0.3}
        hazard_ratio: {current: 1.7}
  south:
    <<: *north
    baseline_survival: 0.85
transport:
  - {from: north, to: south}
variants:
  - SELF
  - SCM
"""


def population(**changes):
    return copy.deepcopy(POPULATION) | changes


def two_cohorts(north=None, south=None, **changes):
    cohorts = {
        "north": population(**north or {}),
        "south": population(**{"baseline_survival": 0.85} | (south or {})),
    }
    return {
        "study": "recalibration",
        "horizon": 10,
        "replicates": 20,
        "measures": ["gnd", "oe"],
        "cohorts": cohorts,
        "transport": [{"from": "north", "to": "south"}],
    } | changes


def shipped(name, **changes):
    return recalsim.read_scenario(name) | changes


def estimates(result, *labels, column="estimate"):
    return result.results.set_index([*labels, "measure"])[column].sort_index()


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
