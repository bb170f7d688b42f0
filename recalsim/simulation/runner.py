"""Deals out the replicates that the checkpoints lack, and gathers them."""

import math
import shutil
import tempfile
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cached_property
from pathlib import Path
from typing import Any

from recalsim.errors import InputError, suggest
from recalsim.progress import Step, step
from recalsim.simulation import workers as pools
from recalsim.simulation.checkpoints import Checkpoints
from recalsim.simulation.experiment import Block, Experiment, Job
from recalsim.simulation.summary import BLOCK_VALUES, Replicates, Simulation

Progress = Callable[[int, int], None]
"""Replicates finished, and wanted."""

_BLOCK_SECONDS = 0.5  # about what a worker loses when it is killed
_WORTH_WORKERS = 3.0  # seconds of work that repay starting processes
_FIRST_LOOK = 200  # replicates before a Monte Carlo error is trusted


class Runner:
    """Runs experiments. `workers=None` uses every core once the work is long enough."""

    def __init__(
        self,
        workers: int | None = None,
        cluster: Any = None,
        checkpoints: Path | None = None,
        progress: Progress | None = None,
    ) -> None:
        if workers is not None and not 1 <= workers <= pools.MAX_WORKERS:
            raise InputError(f"workers must lie between 1 and {pools.MAX_WORKERS}, not {workers}.")
        self.workers, self.cluster, self.checkpoints = workers, cluster, checkpoints
        self.progress = progress or (lambda done, total: None)
        self._seconds_spent = 0.0
        self._personal: set[Path] = set()

    @cached_property
    def folder(self) -> Path:
        if self.checkpoints is not None:
            return self.checkpoints
        folder = tempfile.mkdtemp(prefix="recalsim-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def simulate(
        self,
        experiments: Sequence[Experiment],
        replicates: int,
        seed: int,
        until: tuple[str, float] | None = None,
    ) -> Simulation:
        """Run each experiment `replicates` times, or `until` a measure's Monte Carlo error."""
        if until and not any(until[0] in experiment.measures for experiment in experiments):
            remedy = suggest(until[0], experiments[0].measures)
            raise InputError(f'there is no measure "{until[0]}".', remedy, key=("until", "measure"))
        first = min(_FIRST_LOOK, replicates) if until else replicates
        parts = [Replicates(e, Checkpoints(self.folder / e.key(seed)), first) for e in experiments]
        self._personal.update(part.checkpoints.folder for part in parts if part.experiment.unnamed)
        while True:
            with step("Replicates") as shown:
                self._fill(_Queue(parts, seed, self.progress, shown))
            grown = [_grown(part, *until, replicates) for part in parts] if until else parts
            if grown == parts:
                return Simulation(parts, owner=self)
            parts = grown

    def forget_people(self) -> None:
        """Remove the checkpoints that hold a value for each person, since results get shared."""
        while self._personal:
            shutil.rmtree(self._personal.pop(), ignore_errors=True)

    def _fill(self, queue: "_Queue") -> None:
        if self.cluster is not None:
            with pools.cluster(self.cluster) as workers:
                queue.work(workers)
            return
        count = self.workers or pools.cores()

        def time_for_workers() -> bool:
            # Starting here compiles the kernels once, not in every worker, and sets the pace.
            if count == 1 or queue.blocks_done < 2:
                return False
            left = queue.seconds_left()
            worth = left + self._seconds_spent > _WORTH_WORKERS and left > _BLOCK_SECONDS / 5
            return self.workers is not None or worth

        began = time.perf_counter()
        queue.work(pools.THIS_PROCESS, stop=time_for_workers)
        if queue.waiting:
            with pools.processes(count) as workers:
                queue.work(workers)
        self._seconds_spent += time.perf_counter() - began


def _grown(part: Replicates, measure: str, target: float, most: int) -> Replicates:
    """As many replicates as the error so far says are needed. Timing plays no part."""
    error = part.largest_error(measure)
    if error <= target or part.count >= most:
        return part
    needed = math.ceil(min(part.count * (error / target) ** 2, 4 * part.count) / 100) * 100
    return Replicates(part.experiment, part.checkpoints, min(max(needed, part.count + 100), most))


class _Queue:
    """The stretches still to run, cut into blocks by the pace of those already done."""

    def __init__(
        self, parts: Sequence[Replicates], seed: int, progress: Progress, shown: Step
    ) -> None:
        self.jobs: dict[Replicates, Job] = {part: part.experiment.job(seed) for part in parts}
        self.waiting = deque((p, *gap) for p in parts for gap in p.checkpoints.gaps(p.count))
        self.total = sum(part.count for part in parts)
        self.undealt = sum(stop - start for _, start, stop in self.waiting)
        self.done, self.blocks_done = self.total - self.undealt, 0
        self.pace: dict[Replicates, float] = {}
        self.latest_pace, self.progress = 0.0, progress
        self.shown, shown.total, shown.found_done = shown, self.total, self.done

    def _report(self) -> None:
        self.shown.done = self.done
        self.progress(self.done, self.total)

    def seconds_left(self) -> float:
        return self.undealt * self.latest_pace

    def _deal(self, slots: int) -> tuple[Replicates, int, int]:
        part, start, stop = self.waiting.popleft()
        size = 1
        if part in self.pace:
            # Blocks shrink towards the end, so that the workers finish together.
            seconds = min(_BLOCK_SECONDS, max(self.seconds_left() / slots, _BLOCK_SECONDS / 20))
            size = max(1, min(int(seconds / self.pace[part]), BLOCK_VALUES // part.width))
        if start + size < stop:
            self.waiting.appendleft((part, start + size, stop))
            stop = start + size
        self.undealt -= stop - start
        return part, start, stop

    def work(self, workers: pools.Workers, stop: Callable[[], bool] = lambda: False) -> None:
        running: dict[Future[Block], Replicates] = {}
        self._report()
        while running or (self.waiting and not stop()):
            slots = workers.slots()
            while self.waiting and len(running) < slots:
                part, first, last = self._deal(slots)
                running[workers.executor.submit(self.jobs[part], first, last)] = part
            for future in wait(running, timeout=5, return_when=FIRST_COMPLETED).done:
                part, block = running.pop(future), future.result()
                part.checkpoints.add(block)
                self.pace[part] = self.latest_pace = max(block.seconds / len(block.values), 1e-7)
                self.done += len(block.values)
                self.blocks_done += 1
            self._report()
