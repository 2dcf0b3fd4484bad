"""Compares printed output with the manual's copy of it: words and layout exactly, numbers within Monte Carlo error."""

import re
from difflib import SequenceMatcher
from itertools import pairwise

GAP = "..."  # a line that stands for lines that the manual leaves out
# Digits within a name, as in cp_1 or simo_x[2], are part of a word.
NUMBER = re.compile(r"(?<![\w.])(?<!\w\[)-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?(?!\w)")
BETWEEN_CELLS = re.compile(r" {2,}")

# Allowed differences in posterior sds: four standard errors of the difference between two runs with an ESS of 1,500.
SDS = {"mean": 0.15, "median": 0.18, "sd": 0.1, "lower": 0.4, "upper": 0.4}
# Allowed differences in probabilities, and in the log scores of compare.
ABSOLUTE = {"probability": 0.05, "p_above_0": 0.05, "stacking_weight": 0.1} | dict.fromkeys(
    ("elpd_loo", "se_loo", "p_loo", "elpd_diff", "se_diff"), 0.7
)
# Any other decimal may differ by this fraction of itself, besides its rounding. Whole numbers must be equal.
RELATIVE = 0.1
AFTER_PLUS_MINUS = 0.3  # an sd from importance weights varies by a fifth between seeds
# These depend on the draws or the machine more than on the posterior.
IGNORED_COLUMNS = {"r_hat", "ess_bulk", "ess_tail", "max_k", "evidence_ratio"}
IGNORED_PHRASES = re.compile(r"(?:(?<=R-hat at most )|(?<=ESS at least ))[\d,.]*\d|[\d.]+(?= s\b)")


def value(number):
    return float(number.replace(",", ""))


def last_place(number):
    digits, _, exponent = number.partition("e")
    return 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))


def same_number(shown, printed, words_before):
    if "." not in shown + printed:
        return shown == printed
    relative = AFTER_PLUS_MINUS if words_before.endswith("± ") else RELATIVE
    return abs(value(shown) - value(printed)) <= relative * abs(value(printed)) + last_place(shown)


def same_text(shown, printed):
    shown, printed = IGNORED_PHRASES.sub("0", shown), IGNORED_PHRASES.sub("0", printed)
    words = NUMBER.split(shown)
    return words == NUMBER.split(printed) and all(map(same_number, *map(NUMBER.findall, (shown, printed)), words))


def cells(line):
    return BETWEEN_CELLS.split(line.strip())


def same_cell(column, shown, row):
    printed = row[column]
    if not (NUMBER.fullmatch(shown) and NUMBER.fullmatch(printed)):
        return same_text(shown, printed)
    difference = abs(value(shown) - value(printed))
    if column in SDS and "sd" in row:
        return difference <= SDS[column] * value(row["sd"]) + last_place(shown)
    if column in ABSOLUTE:
        return difference <= ABSOLUTE[column]
    return column in IGNORED_COLUMNS or same_text(shown, printed)


def same_line(shown, printed, header):
    if 1 < len(header) == len(cells(shown)) == len(cells(printed)):
        row = dict(zip(header, cells(printed), strict=True))
        return all(same_cell(column, cell, row) for column, cell in zip(header, cells(shown), strict=True))
    return same_text(shown, printed)


def same_lines(shown, printed, header):
    if len(shown) != len(printed) or not all(same_line(*pair, header) for pair in zip(shown, printed, strict=True)):
        return False
    # A table's padding follows the widths of its numbers, so it is compared only if those are the same.
    old, new = (re.sub(r"\d", "0", "\n".join(lines)) for lines in (shown, printed))
    return old == new or old.split() != new.split()


def resemblance(shown, printed):
    return SequenceMatcher(None, " ".join(shown).split(), " ".join(printed).split(), autojunk=False).ratio()


def excerpt(shown, printed):
    """The printed lines, less those that the shown ones mark as left out."""
    gaps = [place for place, line in enumerate(shown) if line == GAP]
    if not gaps:
        return printed
    first, *middle, last = (shown[a + 1 : b] for a, b in pairwise([-1, *gaps, len(shown)]))
    found, end = [*printed[: len(first)], GAP], len(first)
    for piece in middle:
        windows = {start: printed[start : start + len(piece)] for start in range(end, max(end + 1, len(printed)))}
        start = max(windows, key=lambda start: resemblance(piece, windows[start]))
        found, end = [*found, *windows[start], GAP], start + len(piece)
    return found + printed[max(end, len(printed) - len(last)) :]


def expected(block, outputs, is_exact=False):
    """The block itself if it agrees with one of the outputs, and otherwise the output that is most like it."""
    shown, candidates = block.splitlines(), []
    for lines in (output.splitlines() for output in outputs if output.strip()):
        printed, header = excerpt(shown, lines), [name.removeprefix("pred_") for name in cells(lines[0])]
        if shown == printed or (not is_exact and same_lines(shown, printed, header)):
            return block
        candidates.append(printed)
    assert candidates, f"No example prints this. If none can, put the word illustration in its fence.\n{block}"
    return "\n".join(max(candidates, key=lambda printed: resemblance(shown, printed))) + "\n"
