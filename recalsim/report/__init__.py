"""Figures and the HTML page, from tables alone."""

from recalsim.report.content import Figure, Report, Table

__all__ = ["Figure", "Report", "Table"]
