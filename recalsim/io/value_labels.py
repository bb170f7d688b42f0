"""Where the labels of a Stata, SPSS or haven column say something other than its codes."""

import numpy as np
import pyarrow as pa

from recalsim.arrays import Factor
from recalsim.io import spelling
from recalsim.io.cells import Cells, as_truths


def counts_from_one(cells: Cells) -> bool:
    """Whether labels show that 1 is the first of its codes, even if nobody here has a 2."""
    own = cells.table.labels.get(cells.position, {})
    return 1 in own and 2 in own and 0 not in own and not (cells.numbers() == 0).any()


def contrary_label(cells: Cells, *, truths: bool) -> tuple[float, str] | None:
    """A code in use, and its label, which is another number; or, with `truths`, yes or no."""
    if not cells.has_coded_labels:
        return None
    labels = cells.table.labels[cells.position]
    codes = [code for code in np.unique(cells.numbers()).tolist() if code in labels]
    words = tuple(labels[code] for code in codes)
    meant = as_truths(Factor(np.arange(len(words)), words)) if truths and words else None
    if meant is None:
        meant = spelling.to_numbers(pa.array(words, pa.string()), ".")
    pairs = zip(codes, words, meant, strict=True)
    return next(((code, word) for code, word, value in pairs if abs(value - code) > 0), None)
