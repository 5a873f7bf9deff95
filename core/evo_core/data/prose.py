"""Telling text, which is read word by word, from categories and IDs."""

import re

import numpy as np

from evo_core.data.privacy import LEAST_ROWS
from evo_core.io.cells import Cells
from evo_core.io.limits import MAX_CATEGORIES

SAMPLE = 500  # distinct cells
SENTENCE = 3  # words
MANY_TITLES = 1000  # so many share words, however often each occurs

# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese have no spaces; two characters count as a word.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s!-/:-@\[-`{{-~{_UNSPACED}]+")
_DIGIT = re.compile(r"\d")


def is_prose(cells: Cells) -> bool:
    """Whether a column holds remarks, titles or names: words, in too many combinations to be categories."""
    present = np.flatnonzero(~cells.marked & (cells.counts > 0))
    counts = cells.counts[present]
    if len(present) < LEAST_ROWS:
        return False
    sample = cells.texts.iloc[present[:: -(-len(present) // SAMPLE)]].tolist()
    tokens = [_TOKEN.findall(text[:300]) for text in sample]
    words = [tuple(token for token in each if not _DIGIT.search(token)) for each in tokens]
    lettered = sum(len(word) for each in words for word in each)
    if lettered < 0.5 * sum(len(token) for each in tokens for token in each):
        return False
    rare = counts[counts < LEAST_ROWS]
    if np.mean([len(each) for each in words]) >= SENTENCE:
        is_open = len(rare) > MAX_CATEGORIES and rare.sum() > 0.05 * counts.sum()
        return bool(is_open or len(present) > min(MANY_TITLES, counts.sum() / 2))
    # `customer_17` and `customer_18` differ in no word.
    return len(set(words)) > MAX_CATEGORIES and bool(rare.sum() > 0.2 * counts.sum())
