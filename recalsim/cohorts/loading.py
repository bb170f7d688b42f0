"""The two ways in. Both import their libraries on use, as workers never read files."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from recalsim.cohorts.needs import Needs, merge_needs, models_of
from recalsim.cohorts.prepared import Predictors, PreparedCohort
from recalsim.cohorts.settings import CohortFile, PredictorFile
from recalsim.models import Model

if TYPE_CHECKING:
    from recalsim.cohorts.assayed import Assayed
from recalsim.progress import step


def load_cohort(
    settings: CohortFile,
    needs: Needs = (),
    *,
    seed: int = 0,
    horizon: float | None = None,
    names: Mapping[str, Model] = {},
    checked: bool = True,
    assayed: "Assayed | None" = None,
) -> PreparedCohort:
    """Read the outcome and the columns in `needs`, and prepare them as `settings` say.

    `seed` fixes imputed values, and who has an assumed risk factor. The data are `checked`
    for doubts, also against the horizon and the models behind `needs`, which `names` may name.
    """
    import pyarrow as pa

    from recalsim.cohorts.preparation import Preparation

    merged = merge_needs(needs)
    models = models_of(merged, names) if checked else None
    with step(f"Preparing {settings.file.label}"):
        prepared = Preparation(settings, merged, seed, horizon, models, assayed).run()
    prepared.require_recorded([n for n, need in merged.items() if need.scanned or need.divides])
    pa.default_memory_pool().release_unused()  # it would hold the file's columns to the end
    return prepared


def load_predictors(settings: PredictorFile, needs: Needs, *, seed: int = 0) -> Predictors:
    """Read people who need have no outcome. Nobody is removed, and no gap is filled."""
    from recalsim.cohorts.preparation import read_predictors

    return read_predictors(settings, merge_needs(needs), seed)
