"""What to call each segment: the categories and words that its items share, then the titles of those items."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recserve.data.factorizing import factorize
from recserve.data.text.markup import visible_text
from recserve.data.text.readable import is_readable, visible_prose
from recserve.data.text.stop_words import STOP_WORDS
from recserve.data.text.vectorizer import TextVectorizer

# A segment's name is its first keywords.
_KEYWORDS, _NAME_PARTS, _THEMES_IN_NAME = 5, 3, 2
_CANDIDATES, _PHRASE_WORDS = 30, 3
# Remarks after a title, such as its year, and an article that was moved for sorting: "Matrix, The (1999)".
_REMARKS = re.compile(r"(?<=\S)(?: [(\[][^()\[\]]*[)\]])+$")
_MOVED_ARTICLE = re.compile(r"(.+), (The|An?)$")
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")
_LONGEST_TITLE = 200


class _Bar(NamedTuple):
    """What a theme needs: so many items, this share of a segment's votes, and so many times its share of all."""

    items: int
    share: float
    lift: float


# A word of a title may be a mere accident, as "Day" is among films, so it needs more.
_CATEGORY, _WORD = _Bar(2, 0.05, 1.1), _Bar(5, 0.08, 1.5)


def segment_keywords(votes: np.ndarray, frame: pl.DataFrame, title: str | None) -> list[list[str]]:
    """`votes` is (segments, items), and `frame` has those items' title and content attributes."""
    if frame.is_empty():
        return [[] for _ in votes]
    title = title if title and frame.schema.get(title) == pl.String else None
    shares, overall = vote_shares(votes)
    categories = _themes(
        shares, overall, *_categories([column for column in frame if column.name != title], votes.shape[1]), _CATEGORY
    )
    texts = frame.select(title) if title else frame.select(pl.col(pl.String))
    words = _themes(shares, overall, *_words(texts, votes.shape[1]), _WORD)
    titles = _titles(shares, overall, frame[title]) if title else [[] for _ in votes]
    chosen: list[list[str]] = []
    for own_categories, own_words, own_titles in zip(categories, words, titles, strict=True):
        themes = _without_repeats(own_categories + [_phrase(word, own_titles) for word in own_words])
        first, later = themes[:_THEMES_IN_NAME], themes[_THEMES_IN_NAME:]
        keywords = _without_repeats(first + own_titles + later)
        chosen.append(_unlike(keywords, chosen)[:_KEYWORDS])
    return chosen


def segment_names(keywords: list[list[str]]) -> list[str]:
    """A segment that its keywords do not tell from another is also called by its number."""
    parts = [_name_parts(each) for each in keywords]
    return [
        ", ".join(own[:_NAME_PARTS] + [f"Segment {at}"] * (not own or parts.count(parts[at]) > 1))
        for at, own in enumerate(keywords)
    ]


def vote_shares(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each item's share of the votes in each segment, and in all of them."""
    return votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-20), votes.sum(axis=0) / max(votes.sum(), 1e-20)


def distinctiveness(shares: np.ndarray, overall: np.ndarray) -> np.ndarray:
    """p log(p / q), for a share p in a segment and q in all of them. In a lone segment it is p."""
    return shares * np.log((shares + 1e-20) / (overall + 1e-20)) if len(shares) > 1 else shares


def _themes(shares: np.ndarray, overall: np.ndarray, holds: csr_array, names: list[str], bar: _Bar) -> list[list[str]]:
    """For each segment, the most distinctive of the `names` that pass the bar. `holds` is (items, names)."""
    holds = holds.sign()
    inside, everywhere = shares @ holds, overall @ holds
    passes = (holds.sum(axis=0) >= bar.items) & (inside >= bar.share)
    if len(shares) > 1:
        passes &= inside >= bar.lift * everywhere
    ranked = map(best, distinctiveness(inside, everywhere) * passes)
    return [[names[at] for at in own if is_readable(names[at])] for own in ranked]


def best(scores: np.ndarray, count: int = _CANDIDATES) -> list[int]:
    """The places of the highest positive scores."""
    return np.argsort(-scores, kind="stable")[: min(count, np.count_nonzero(scores > 0))].tolist()


def _categories(columns: list[pl.Series], items: int) -> tuple[csr_array, list[str]]:
    columns = [_named(column) if column.dtype == pl.Boolean else column for column in columns]
    tables = [column.to_frame("value").with_row_index() for column in columns if column.dtype in (pl.String, pl.List)]
    if not tables:
        return csr_array((items, 0)), []
    cells = pl.concat(each.explode("value") if each["value"].dtype == pl.List else each for each in tables).drop_nulls()
    values, numbers = factorize(cells["value"])
    holds = csr_array((np.ones(len(cells)), (cells["index"].to_numpy(), numbers)), (items, len(values)))
    return holds, [" ".join(visible_text(value).split()) for value in values.to_list()]


def _named(flags: pl.Series) -> pl.Series:
    """The flag's own name where it is on, such as "Comedy"."""
    return pl.select(pl.when(flags).then(pl.lit(flags.name.replace("_", " ")))).to_series()


def _words(frame: pl.DataFrame, items: int) -> tuple[csr_array, list[str]]:
    if frame.is_empty():
        return csr_array((items, 0)), []
    cells = frame.select(pl.concat_str(pl.all(), separator="\n", ignore_nulls=True)).to_series()
    vectorizer, holds = TextVectorizer.fit(visible_prose(cells))
    return holds, vectorizer.written.take(range(holds.shape[1]))


def _titles(shares: np.ndarray, overall: np.ndarray, titles: pl.Series) -> list[list[str]]:
    """Each item names only the segment that it sets apart the most."""
    scores = distinctiveness(shares, overall)
    scores = scores * (scores.argmax(axis=0) == np.arange(len(scores))[:, None])
    shortened = ([_short_title(titles[at] or "") for at in best(row)] for row in scores)
    return [[title for title in own if is_readable(title) and not _YEAR.search(title)] for own in shortened]


def _phrase(word: str, titles: list[str]) -> str:
    """The longest phrase that most of the titles with this word have around it: "hot water bottle" for "water"."""
    having = [title.split() for title in titles if _words_of(word) <= _words_of(title)]
    uses = Counter(
        phrase
        for parts in having
        for phrase in dict.fromkeys(
            " ".join(parts[start : start + size]) for start in range(len(parts)) for size in range(1, _PHRASE_WORDS + 1)
        )
    )
    usual = (phrase for phrase, count in uses.items() if count > max(len(having) / 2, 1) and _is_whole(phrase))
    return max((phrase for phrase in usual if _words_of(word) <= _words_of(phrase)), key=len, default=word).strip(",:;")


def _is_whole(phrase: str) -> bool:
    """False if it starts or ends with a function word or a number, as "set of 3" does."""
    words = phrase.lower().split()
    ends = words[0], words[-1]
    return all(is_readable(end) and not any(end in listed for listed in STOP_WORDS.values()) for end in ends)


def _short_title(title: str) -> str:
    title = " ".join(visible_text(title).split())[:_LONGEST_TITLE]
    return _MOVED_ARTICLE.sub(r"\2 \1", _REMARKS.sub("", title))


def _without_repeats(keywords: list[str]) -> list[str]:
    """Without those that lie within an earlier one, or hold one."""
    kept: dict[frozenset[str], str] = {}
    for keyword in keywords:
        words = _words_of(keyword)
        if not any(words <= other or other <= words for other in kept):
            kept[words] = keyword
    return list(kept.values())


def _words_of(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text.casefold()))


def _unlike(keywords: list[str], others: list[list[str]]) -> list[str]:
    """The keywords, less any that would complete the name of another segment."""
    taken = set(map(_name_parts, others))
    while _name_parts(keywords) in taken and len(keywords) > _NAME_PARTS:
        keywords = keywords[: _NAME_PARTS - 1] + keywords[_NAME_PARTS:]
    return keywords


def _name_parts(keywords: list[str]) -> frozenset[str]:
    return frozenset(map(str.casefold, keywords[:_NAME_PARTS]))
