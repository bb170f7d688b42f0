"""Numbers and dates as people write them. Each function takes a column's distinct texts."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recalsim.arrays import Flags, Floats, floats

_GAPS = " '’\u00a0\u202f"
_SECONDS_A_DAY = 86_400
_CLOCK = r"([ T:]+\d{1,2}:\d\d.*)?$"
_YEAR_FIRST = r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)" + _CLOCK
_YEAR_LAST = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4})" + _CLOCK
_PAST_12 = r"(1[3-9]|[23]\d)"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NAMED = (
    rf"(?i)^(\d\d?[-/. ]*{_MONTH}|{_MONTH}[-/. ]+\d\d?(st|nd|rd|th)?[-/, ])[-/., ]*\d{{4}}{_CLOCK}"
)
BELOW, ABOVE = r"^(<=?|[≤⩽\x{ff1c}]) *", r"^(>=?|[≥⩾\x{ff1e}]) *"
UNNAMED_BELOW = rf"(?i){BELOW}(l?lo[bdq]|[lm]?dl)$|^b(lo?[dq]|[dq]l)$"
UNDETECTED = r"(?i)^n\.?d\.?$|detect|^neg|^low$|^trace$|&lt;"  # ND may also be "not done"
UNNAMED_ABOVE = rf"(?i){ABOVE}(u?lo[dq]|u?dl)$|^alo?q$"
OPEN_ENDED = rf"({BELOW}|{ABOVE})[-+−]?[.,]?\d|^[\d.,]+ ?\+$"
AMBIGUOUS = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3} ?%?$"
SHORT_YEAR = rf"(?i)^\d\d?([-/.]\d\d?[-/.]|[-/. ]*{_MONTH}[-/. ]*)\d\d{_CLOCK}"


def matches(texts: pa.Array, pattern: str) -> Flags:
    found = pc.match_substring_regex(texts, pattern).fill_null(False)
    return np.asarray(found.to_numpy(zero_copy_only=False), dtype=bool)


def is_number(texts: pa.Array, mark: str) -> Flags:
    """Which texts are numbers if `mark` is the decimal mark, and the other one groups digits."""
    group = "," if mark == "." else "."
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_GAPS}]\d{{3}})+)"
    return matches(texts, rf"^[-+−]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)? ?%?$")


def decimal_marks(texts: pa.Array) -> dict[str, int]:
    """Each decimal mark that some text demands, with the first such text."""
    point, comma = is_number(texts, "."), is_number(texts, ",")
    demands = {".": point & ~comma, ",": comma & ~point}
    return {mark: int(only.argmax()) for mark, only in demands.items() if only.any()}


def to_numbers(texts: pa.Array, mark: str) -> Floats:
    """NaN stands for a text that is not a number."""
    texts = pc.if_else(is_number(texts, mark), texts, None)
    texts = pc.replace_substring_regex(texts, f"[{',' if mark == '.' else '.'}{_GAPS}%]", "")
    texts = pc.replace_substring(pc.replace_substring(texts, "−", "-"), ",", ".")
    return floats(texts.cast(pa.float64()).to_numpy(zero_copy_only=False))


def sides(texts: pa.Array) -> Floats:
    """-1 for a text that is below a limit, 1 for one above, and otherwise 0."""
    below, above = (matches(texts, f"{sign}[-+−]?[.,]?\\d") for sign in (BELOW, ABOVE))
    return floats(above | matches(texts, UNNAMED_ABOVE)) - (below | matches(texts, UNNAMED_BELOW))


def unsigned(texts: pa.Array) -> pa.Array:
    """The limit that each such text gives, if any."""
    unnamed = matches(texts, UNNAMED_BELOW) | matches(texts, UNNAMED_ABOVE)
    bare = pc.replace_substring_regex(texts, f"{BELOW}|{ABOVE}", "")
    return pc.if_else(unnamed, None, pc.if_else(sides(texts) != 0, bare, texts))


def is_date(texts: pa.Array) -> Flags:
    return matches(texts, _YEAR_FIRST) | matches(texts, _YEAR_LAST) | matches(texts, _NAMED)


def half_converted(texts: pa.Array) -> bool:
    """Whether just those dates that can be read either way have become year, month and day."""
    left, made = matches(texts, _YEAR_LAST), matches(texts, _YEAR_FIRST)
    late = matches(texts, rf"^(\d+[-/.] ?)*{_PAST_12}\b")
    return bool(min(left.sum(), made.sum()) >= 3 and (late == left)[left | made].all())


@dataclass(frozen=True)
class DateOrder:
    """What a set of dates shows of the order of day and month."""

    demanded: frozenset[str]
    doubtful: Flags

    @classmethod
    def of(cls, texts: pa.Array, others: Iterable[pa.Array] = ()) -> "DateOrder":
        patterns = {"day_first": f"^{_PAST_12}[-/.]", "month_first": rf"^\d\d?[-/.] ?{_PAST_12}"}
        demanded = frozenset(
            order
            for each in (texts, *others)
            for order, pattern in patterns.items()
            if (matches(each, _YEAR_LAST) & matches(each, pattern)).any()
        )
        return cls(demanded, matches(texts, _YEAR_LAST))


def to_days(texts: pa.Array, order: str | None) -> Floats:
    """Days since 1970. NaN stands for a text that is not a date."""
    import pandas as pd

    iso = pc.replace_substring_regex(texts, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    swapped = r"\3-\1-\2\4" if order == "month_first" else r"\3-\2-\1\4"
    iso = pc.replace_substring_regex(iso, _YEAR_LAST, swapped)
    iso = pc.replace_substring_regex(iso, _YEAR_FIRST, r"\1-\2-\3\4")
    # Without its month in range, a lenient parser would swap day and month.
    in_order = matches(iso, r"^\d{4}-(0?[1-9]|1[0-2])-\d\d?" + _CLOCK)
    iso = pc.replace_substring_regex(iso, r"(\d{4}):", r"\1 ")  # SAS: 01JAN2020:12:00:00
    iso = pc.replace_substring_regex(iso, r"(:\d\d(\.\d+)?) ?[-+]\d\d(:?\d\d)?$", r"\1")  # the zone
    dated = pc.if_else(in_order | matches(iso, _NAMED), iso, None).to_pandas()
    dates = pd.to_datetime(dated, format="mixed", errors="coerce", utc=True)
    # pandas 2 stops at the year 2262, short of placeholders such as 9999-12-31.
    far = pc.if_else(matches(iso, r"^(2[3-9]|[3-9]\d)\d\d-\d\d-\d\d$"), iso, None)
    far = temporal_days(pc.strptime(far, "%Y-%m-%d", "s", error_is_null=True))
    return np.where(np.isnan(far), temporal_days(pa.array(dates)), far)


def temporal_days(column: pa.Array | pa.ChunkedArray) -> Floats:
    """Dates and times as days since 1970, by the clock of their own zone; durations as days."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    if getattr(column.type, "tz", None):
        column = pa.array(column.to_pandas().dt.tz_localize(None))
    ticks = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[column.type.unit] * _SECONDS_A_DAY
    counted = column.cast(pa.int64()).cast(pa.float64(), safe=False)
    return floats(counted.to_numpy(zero_copy_only=False) / ticks)
