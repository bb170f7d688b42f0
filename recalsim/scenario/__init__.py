"""Finding scenario files, the keys that all studies share, and the `vary` grid."""

from recalsim.scenario.common import Scenario
from recalsim.scenario.grid import Cell, Grid

__all__ = ["Cell", "Grid", "Scenario"]
