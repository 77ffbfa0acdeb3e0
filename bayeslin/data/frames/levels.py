"""Checks the levels of a factor when they are learned, and matches new rows to them."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.frames.columns import NUMERAL, LabelColumn, Level, as_numbers
from bayeslin.errors import DataError, listing

_LEVELS_SAMPLED = 200  # Enough to tell whether most of a column's labels are numbers.
_FINAL_STOPS = ".,;\N{IDEOGRAPHIC FULL STOP} "
_PLAIN_PUNCTUATION = str.maketrans("‘’‐–—−", "''----")
# A terminal's colour codes, NUL padding, soft hyphens and characters of no width do not show.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00\u00ad\u200b\u2060\ufeff]")


def refuse_disguised_numbers(name: str, labels: LabelColumn) -> None:
    """Refuse to make a factor, unasked, out of dates or of numbers that were read as text."""
    if labels.origin == "time":
        as_numbers(name, labels)
    if labels.origin != "text":
        return
    levels = [str(level) for level in labels.used()]
    sample = levels[:: len(levels) // _LEVELS_SAMPLED + 1]
    numerals = [level for level in sample if NUMERAL.fullmatch(level)]
    if 2 * len(numerals) <= len(sample):
        return
    whole = all(level.removesuffix("+").isdecimal() for level in levels)
    if whole and 2 * len(levels) <= len(labels):
        return  # Whole numbers that repeat are codes, such as postcodes or "0", "1", "2+".
    words = [level for level in levels if not NUMERAL.fullmatch(level)]
    cause = f"also the text {listing(words, most=5)}" if words else "as text"
    raise DataError(
        f"'{name}' holds numbers such as {listing(numerals[:3])}, but "
        f"{cause}. Correct the cells and convert the column with pd.to_numeric, or write "
        f"C({name}) if its {len(levels):,} values are categories."
    )


def refuse_near_duplicates(name: str, levels: Sequence[Level], way_out: str) -> None:
    """Refuse levels that look like one label typed in two ways."""
    spellings: dict[str, Level] = {}
    for level in levels:
        if isinstance(level, str):
            first = spellings.setdefault(_normal_form(level), level)
            if first != level:
                raise DataError(
                    f"The levels '{first}' and '{level}' of '{name}' differ only in case or "
                    "spaces, a final stop or the form of a character. "
                    f"Spell them alike, or {way_out} if they are distinct."
                )


def _normal_form(label: str) -> str:
    """Remove what differs between keyboards and typists. NFKC unites full-width letters."""
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFKC", label))
    text = " ".join(visible.translate(_PLAIN_PUNCTUATION).casefold().split())
    return text.rstrip(_FINAL_STOPS) or text


def codes_among(name: str, labels: LabelColumn, levels: Sequence[Level]) -> Array:
    """Return each row's position among known levels."""
    if labels.levels == levels:
        return labels.codes
    position = {level: code for code, level in enumerate(levels)}
    codes = np.array([position.get(level, -1) for level in labels.levels], np.intp)[labels.codes]
    if codes.min(initial=0) < 0:
        raise DataError(
            f"'{name}' has the unknown level {listing(labels[codes < 0].used())}. Its levels are "
            f"{listing(levels)}. Recode or remove those rows, or fit on data that has the level."
        )
    return codes
