"""The levels of a factor: learned with care, and never guessed for new rows."""

from collections.abc import Sequence

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.data.frames.columns import NUMERAL, Labels, Level, as_numbers
from bayeslin.errors import DataError, listing

_LEVELS_SAMPLED = 200


def refuse_disguised_numbers(name: str, labels: Labels) -> None:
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
        return  # whole numbers that repeat are codes, such as postcodes or "0", "1", "2+"
    words = [level for level in levels if not NUMERAL.fullmatch(level)]
    cause = f"also the text {listing(words, most=5)}" if words else "as text"
    raise DataError(
        f"'{name}' holds numbers such as {listing(numerals[:3])}, but "
        f"{cause}. Correct the cells and convert the column with pd.to_numeric, or write "
        f"C({name}) if its {len(levels):,} values are categories."
    )


def refuse_near_duplicates(name: str, levels: Sequence[Level], way_out: str) -> None:
    """Refuse levels that differ only in case or in surrounding spaces."""
    spellings: dict[str, Level] = {}
    for level in levels:
        if isinstance(level, str):
            first = spellings.setdefault(level.strip().casefold(), level)
            if first != level:
                raise DataError(
                    f"The levels '{first}' and '{level}' of '{name}' differ only in case or "
                    f"spaces. Spell them alike, or {way_out} if they are distinct."
                )


def codes_among(name: str, labels: Labels, levels: Sequence[Level]) -> Array:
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
