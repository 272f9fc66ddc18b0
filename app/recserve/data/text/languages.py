"""Which languages a collection is written in."""

from collections import Counter

import numpy as np
import polars as pl
import regex

from recserve.data.text.markup import visible_text
from recserve.data.text.stop_words import STOP_WORDS
from recserve.data.text.tokenizer import tokenize

_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 400, 500
# A page may open with a long style sheet.
_PAGE_CHARACTERS = 10_000
# A language counts when it has this share of the letters, or of the function words that the first language has.
_SHARE = 0.15
# Below this share of the words, function words are an accident: "La La Land" among English titles.
_LEAST_FUNCTION_WORDS = 0.08

# Each script's languages. The first is assumed when function words don't tell.
_SCRIPTS = {
    "Latin": """english spanish french german portuguese italian dutch swedish danish norwegian finnish polish turkish
        indonesian""",
    "Han": "chinese",
    "Hiragana": "japanese",
    "Hangul": "korean",
    "Cyrillic": "russian ukrainian",
    "Devanagari": "hindi",
    "Arabic": "arabic",
    "Greek": "greek",
    "Hebrew": "hebrew",
    "Thai": "thai",
    "Tamil": "tamil",
    "Armenian": "armenian",
}
_RUNS = regex.compile("|".join(rf"(?P<{script}>\p{{{script}}}+)" for script in _SCRIPTS))
LATIN = frozenset(_SCRIPTS["Latin"].split())


def recognize(texts: pl.Series) -> list[str]:
    """The languages of a sample of the texts, the main one first, or ["none"]."""
    pages = texts.gather_every(len(texts) // _SAMPLE_TEXTS + 1).str.slice(0, _PAGE_CHARACTERS).drop_nulls()
    sample = [visible_text(page)[:_SAMPLE_CHARACTERS] for page in pages.to_list()]
    words = tokenize(sample, "words", "japanese")  # Counting needs no dictionary.
    uses: Counter[str] = Counter()
    for form, count in zip(words.forms, np.bincount(words.form).tolist(), strict=True):
        uses[form.lower().replace("’", "'").partition("'")[0]] += count
    by_script: dict[str, Counter[str]] = {}
    for word, count in uses.items():
        if run := _RUNS.match(word):
            by_script.setdefault(str(run.lastgroup), Counter())[word] = count
    sizes = Counter({script: _size(found) for script, found in by_script.items()})
    if sizes["Hiragana"] > _SHARE * sizes["Han"]:
        sizes["Hiragana"] += sizes.pop("Han", 0)
    scripts = [script for script, size in sizes.most_common() if size > _SHARE * sizes.total()]
    return [name for script in scripts for name in _among(_SCRIPTS[script].split(), by_script[script])] or ["none"]


def _size(uses: Counter[str]) -> int:
    # Bytes, since a character that takes more of them also says more.
    return sum(len(word.encode()) * count for word, count in uses.items())


def _among(languages: list[str], uses: Counter[str]) -> list[str]:
    """The languages whose function words are common. Each is credited only with words that no earlier one has."""
    found: list[str] = []
    left, least = dict(uses), _LEAST_FUNCTION_WORDS * uses.total()
    while len(languages) > 1:
        hits = {name: [left[word] for word in STOP_WORDS[name] & left.keys()] for name in languages}
        best = max(languages, key=lambda name: sum(hits[name]))
        if sum(hits[best]) < least or len(hits[best]) < (5 if found else 2):
            break
        least = least if found else _SHARE * sum(hits[best])
        found.append(best)
        left = {word: count for word, count in left.items() if word not in STOP_WORDS[best]}
    return found or languages[:1]
