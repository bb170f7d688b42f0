"""Expressions in scenario and model files, such as log(sbp) or age >= 35."""

from recalsim.expressions.evaluator import Expression, gaps_for, rising, uses_of, walk

__all__ = ["Expression", "gaps_for", "rising", "uses_of", "walk"]
