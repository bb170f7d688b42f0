"""Between DataFrames, which users hold, and columns, which the engine works on."""

import numpy as np
import pandas as pd

from recalsim.arrays import Column, Columns, Factor, floats, ints


def to_column(series: "pd.Series") -> Column:
    """Numbers and true/false become floats; anything else a factor.

    A categorical keeps the order of its levels. Text levels are sorted, as in R.
    """
    if pd.api.types.is_numeric_dtype(series):
        return floats(series.to_numpy(dtype=np.float64, na_value=np.nan))
    categorical = pd.Categorical(series)
    return Factor(ints(categorical.codes), tuple(map(str, categorical.categories)))


def to_frame(columns: Columns) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: pd.Categorical.from_codes(column.codes, pd.Index(column.levels))
            if isinstance(column, Factor)
            else column
            for name, column in columns.items()
        }
    )
