"""Replicates: their random streams, workers, checkpoints and Monte Carlo summaries."""

from recalsim.simulation.experiment import Experiment, Record, random_stream
from recalsim.simulation.runner import Runner
from recalsim.simulation.summary import Replicates, Simulation

__all__ = ["Experiment", "Record", "Replicates", "Runner", "Simulation", "random_stream"]
