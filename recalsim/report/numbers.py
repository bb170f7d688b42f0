"""Numbers and lists as a reader wants them. A missing number is an empty string."""

import math
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import pandas as pd


def number(value: float, decimals: int | None = None) -> str:
    """To fixed decimals, or else whole numbers whole and the rest to three significant digits."""
    if math.isnan(value):
        return ""
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if abs(value) >= 1e12 or (decimals is None and 0 < abs(value) < 1e-6):
        return f"{value:.2g}".replace("-", "−")
    if decimals is None:
        whole = value == round(value)
        decimals = 0 if whole else max(0, 2 - math.floor(math.log10(abs(value))))
    return f"{value:z,.{decimals}f}".replace("-", "−")


def level(value: object) -> str:
    """A value of a setting, in full."""
    if isinstance(value, bool):
        return str(value).lower()
    return (
        f"{value:,.10g}".replace("-", "−", int(value < 0))
        if isinstance(value, int | float)
        else str(value)
    )


def percent(share: float, decimals: int = 1) -> str:
    return "" if math.isnan(share) else f"{number(100 * share, decimals)}%"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else number(p, 3 if p < 0.1 else 2)


def interval(estimate: float, lower: float, upper: float, decimals: int | None = None) -> str:
    """`1.02 (0.94 to 1.12)`, or the estimate alone where there are no limits."""
    if math.isnan(lower) or math.isnan(upper):
        return number(estimate, decimals)
    if decimals is None:
        decimals = _decimals([estimate, lower, upper])
    low, high = number(lower, decimals), number(upper, decimals)
    return f"{number(estimate, decimals)} ({low} to {high})"


def signed(value: float) -> str:
    return f"{value:+g}".replace("-", "−")


def span(values: Iterable[float], write: Callable[[float], str] = number) -> str:
    """`1 to 3`, from the lowest to the highest that is known; one number if they read alike."""
    known = [value for value in values if not math.isnan(value)] or [math.nan]
    return " to ".join(dict.fromkeys([write(min(known)), write(max(known))]))


def listing(items: Iterable[object], most: int = 8) -> str:
    """`a, b and c`, cut short when there are many."""
    texts = list(map(str, items))
    if len(texts) > most:
        texts[most - 1 :] = [f"{len(texts) - most + 1:,} more"]
    return every(texts)


def every(items: Iterable[object], last: str = "and") -> str:
    """A list that is never cut short."""
    texts = list(map(str, items))
    return f" {last} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def _decimals(values: Iterable[float]) -> int:
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0)
    return min(6, max(0, 2 - math.floor(math.log10(largest)))) if largest else 0


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Every cell as text. Columns named `p` or `*_p` hold p-values."""
    columns = [_texts(str(name), table.iloc[:, j].tolist()) for j, name in enumerate(table.columns)]
    return pd.DataFrame(zip(*columns, strict=True), columns=table.columns, dtype=object)


def _texts(name: str, cells: list[Any]) -> list[str]:
    values = [float(cell) for cell in cells if isinstance(cell, Real) and math.isfinite(cell)]
    sizes = [abs(value) for value in values if value]
    # Numbers of like size share their decimals, so that the points line up.
    alike = sizes and min(sizes) > 1e-4 and max(sizes) < 100 * min(sizes)
    decimals = _decimals(values) if alike and any(value % 1 for value in values) else None

    if "χ²" in name or name.endswith("chi2"):
        decimals = 2

    def text(cell: Any) -> str:
        if isinstance(cell, bool):
            return "yes" if cell else "no"
        if isinstance(cell, Real):
            is_p = name == "p" or name.endswith("_p")
            return p_value(float(cell)) if is_p else number(float(cell), decimals)
        return "" if cell is None or cell is pd.NA else str(cell)

    return [text(cell) for cell in cells]
