"""The role of a new attribute, from its name and its first values.

Items may arrive one at a time and a role stays fixed, so the name decides where it can, and no rule needs many rows
to avoid a harmful role.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice, takewhile
from statistics import mean, median
from typing import Any

from recserve.data.roles.names import simplified
from recserve.data.roles.titles import names_a_title
from recserve.recommender.rules.index import FLAG_WORDS, elements
from recserve.recommender.state.attributes import names
from recserve.recommender.state.attributes.groups import NO_GROUP
from recserve.recommender.state.attributes.names import words_of
from recserve.recommender.state.attributes.schema import Schema
from recserve.recommender.state.attributes.vectors import Rows, is_vector
from recserve.schemas.base import Role

_SAMPLE = 5000
_LONGEST_TITLE = 100
_LARGEST_GROUP = 500
_LONG_VECTOR = 16
# The numbers of a short embedding are small, unlike those of a colour or a place.
_LARGEST_COORDINATE = 20
_FEWEST_ONE_HOT = 8
_SAYS_NOTHING = re.compile(
    r"""(?ix)
    (?:[a-z]+:)?//\S+ | www\.\S+ | /\S+ | \S+@\S+\.\w+ | .+\.(?:jpe?g|png|gif|webp|avif|svg|pdf|html?)(?:\?\S*)?
    | \d{4}-\d\d-\d\d.* | \d{1,4}[-/.](?:\d\d?|[a-z]{3})[-/.]\d{1,4}(?:[ ]\d.*)?    # dates
    | (?:[a-z]{0,2}[$€£¥₹]|(?-i:[A-Z]{3}))?\s?[-+]?\d[\d.,\s]*(?:[$€£¥₹%]|(?-i:[A-Z]{3}))?    # amounts
    | (?=(?:\D*\d){3})[a-z\d_#:/.-]+    # codes
    | (?:in|out[ _]of|low)[ _]?stock | sold[ _]out
    | new | neu | nouveau | nuevo | sale | hot | best[ _]?seller    # badges
    """
).fullmatch
_GROUP_NAMES = re.compile(
    r"g?itemgroupid|variantgroup(?:id)?|variantof|(?:parent|master)(?:sku|asin|productid|itemid)"
).fullmatch
# These also name categories and plain ids, and a knife has a handle.
_DOUBTFUL_GROUP_NAMES = re.compile(
    r"(?:url|product)?handle|productid"
    r"|(?:parent|master|(?:item|product)?group|style|model|family)(?:id|code|number|no)?"
).fullmatch
_IS_WORDS = re.compile(r"(?=.{3})[^\W\d_]+(?:[ &,'>/]+[^\W\d_]+)*").fullmatch
_NUMBERED_PARTS = re.compile(r"\b(?:s\d+ ?e|ep|episode|season|part|chapter|lesson|vol|volume|book) ?\d+").findall


def with_roles(schema: Schema, rows: Rows) -> Schema:
    """The schema that also knows the attributes of these rows, which spell known ones as it does."""
    present = dict.fromkeys(chain.from_iterable(rows))
    if not (new := [name for name in present if schema.inferred.get(name) is None]):
        return schema
    samples: dict[str, list[Any]] = {name: [] for name in new}
    for row in rows:
        for name, value in row.items():
            if name in samples and len(samples[name]) < _SAMPLE and value not in (None, "", []):
                samples[name].append(value)
    samples = {name: values for name, values in samples.items() if values}
    found = {name: _role(name, values) for name, values in samples.items()}
    found |= dict.fromkeys(_one_hot(samples), "content")
    inferred = {**schema.inferred, **{name: found.get(name) for name in new}}
    if title := _new_title(schema.title, samples, found, min(len(rows), _SAMPLE)):
        inferred = {title: None} | inferred | {title: "title"}
    if "group" not in inferred.values():
        candidates = sorted(samples, key=lambda name: not _GROUP_NAMES(simplified(name)))
        for name in candidates:
            if found[name] != "vector" and _holds_groups(name, rows, title or schema.title, present):
                inferred[name] = "group"
                break
    return replace(schema, inferred=inferred)


def _most(values: Sequence[Any], test: Callable[[Any], Any]) -> bool:
    return 2 * sum(bool(test(value)) for value in values) > len(values)


def _role(name: str, values: list[Any]) -> Role:
    """Vector, content or filter. Title and group are chosen among all the attributes."""
    ordered = words_of(name)
    words, last = set(ordered), "".join(ordered[-1:])
    if _holds_vectors(words, values):
        return "vector"
    texts = [text for value in values[:200] for text in elements(value)]
    flags = {"true", "false", "yes", "no"} if names.names_a_label(name) else FLAG_WORDS
    if not texts or _most(texts, lambda text: text.lower() in flags):
        return "filter"
    if _most(values, lambda value: isinstance(value, bool | dict)) or _most(texts, lambda text: text[:2] == '{"'):
        return "filter"
    if words & names.LOGISTICS or names.SIZES.union(("is", "has")).intersection(ordered[:1]):
        return "filter"
    if words and words <= names.MERCHANDISING:
        return "filter"
    if names.names_a_label(name) or "year" in words:
        return "content"
    if last in names.KEYS or _most(values, lambda value: isinstance(value, int | float)):
        return "filter"
    return "filter" if _most(texts, lambda text: len(text) < 2000 and _SAYS_NOTHING(text)) else "content"


def _one_hot(samples: dict[str, list[Any]]) -> list[str]:
    """Many flags that are mostly off spell out categories, as a column for each genre does. A few are badges."""
    shares = {}
    for name, values in samples.items():
        if (names.LOGISTICS | names.MERCHANDISING | names.KEYS).isdisjoint(words_of(name)):
            truths = [FLAG_WORDS.get(text.lower()) for value in values[:200] for text in elements(value)]
            if truths and None not in truths:
                shares[name] = truths.count(True) / len(truths)
    return list(shares) if len(shares) >= _FEWEST_ONE_HOT and mean(shares.values()) <= 0.5 else []


def _holds_vectors(words: set[str], values: list[Any]) -> bool:
    """Lists of numbers may also be ids, sizes or prices, which are whole or round, and differ in length."""
    sample = values[:200]
    if not _most(sample, is_vector):
        return False
    if words & names.VECTORS:
        return True
    if words & (names.MEASURES | names.LOGISTICS | names.KEYS | names.CATEGORIES):
        return False
    lists = list(filter(is_vector, sample))
    length, count = Counter(map(len, lists)).most_common(1)[0]
    if length < 2 or 2 * count <= len(lists):
        return False
    numbers = list(chain.from_iterable(lists))
    if length < _LONG_VECTOR and max(map(abs, numbers)) > _LARGEST_COORDINATE:
        return False
    if any(number % 1 for number in numbers):
        return length >= _LONG_VECTOR or any(abs(number) < 1 for number in numbers)
    return count == len(lists) and any(min(each) < 0 or each.count(0) > 1 for each in lists)


def _title_rank(name: str) -> int:
    """0 for the likeliest names of a title, and 4 for a name that says nothing of it."""
    words = names.without_item_nouns(name)
    if names.is_plain_title(name):
        return int(words == ["name"])
    if names_a_title(name) and not set(words) & (names.CATEGORIES | {"meta", "seo", "option", "attribute"}):
        return 2
    return 3 if not words or words in (["description"], ["desc"], ["label"]) else 4


def _new_title(earlier: str | None, samples: dict[str, list[Any]], found: dict[str, Role], rows: int) -> str | None:
    """The best of the new attributes, if there was no title or its name was a less likely one."""
    ranked = []
    for name, values in samples.items():
        rank, texts = _title_rank(name), [value for value in values if isinstance(value, str)]
        # Unlike `Title (en)`, a `supplier_name` is the same for many items.
        is_title = rank <= 1 or (rank == 2 and 2 * len(set(texts)) > len(values))
        if is_title and not _most(values, lambda value: isinstance(value, list | dict | bool)):
            ranked.append((rank, -len(values), name))
        elif found[name] == "content" and texts and median(map(len, texts)) <= _LONGEST_TITLE:
            distinct = len({text for text in texts if text[0].isalpha()})
            if (rank == 3 and 2 * distinct > len(texts)) or _tells_items_apart(name, texts, distinct, rows):
                ranked.append((rank, -distinct, name))
    best = min(ranked, key=lambda entry: entry[:2], default=None)
    return best[2] if best and (earlier is None or best[0] <= 1 < _title_rank(earlier)) else None


def _tells_items_apart(name: str, texts: list[str], distinct: int, rows: int) -> bool:
    """Among few items a brand differs for each as well. Hundreds of kinds of product name them better than ids do."""
    words = set(words_of(name))
    if words & names.CATEGORIES:
        return bool(words & names.ITEM_NOUNS) and distinct >= 500
    return distinct >= max(3, 0.8 * rows) and (rows >= 20 or _most(texts, lambda text: " " in text))


def _shared_start(titles: list[list[str]]) -> int:
    """How many words all these titles start with."""
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*titles, strict=False))))


def _are_variants(titles: list[list[str]]) -> bool:
    """The episodes of a series start alike too, but whoever saw one wants the next."""
    parts = {tuple(_NUMBERED_PARTS(" ".join(words))) for words in titles}
    return len(parts) == 1 and 2 * _shared_start(titles) > min(map(len, titles))


def _holds_groups(name: str, rows: Rows, title: str | None, columns: Iterable[str]) -> bool:
    """A wrong group would hide items, so a doubtful name needs titles that agree within each group."""
    simple = simplified(name)
    if not (_GROUP_NAMES(simple) or _DOUBTFUL_GROUP_NAMES(simple)):
        return False
    members = defaultdict(list)
    for row in rows:
        if len(keys := elements(row.get(name))) > 1:
            return False
        if keys and keys[0].lower() not in NO_GROUP:
            members[keys[0]].append(re.findall(r"\w+", str(row.get(title or "") or "").casefold()))
    if max(map(len, members.values()), default=0) > _LARGEST_GROUP:
        return False
    if _GROUP_NAMES(simple):
        return True
    is_handle = simple.endswith("handle")
    if is_handle and any(re.match(r"variant.|option\d", simplified(column)) for column in columns):
        return True
    if simple == "parent" and any(row.get(name) and "variation" in row.values() for row in rows):
        return True
    # Variants share a code. Words, such as "Shirts" or a band's name, are a category.
    if not is_handle and _most(list(members), _IS_WORDS):
        return False
    if shared := list(islice((titles for titles in members.values() if len(titles) > 1), _SAMPLE)):
        alike = sum(map(_are_variants, shared))
        # Titles that start alike everywhere, as "Acme steel pan" does, show nothing. Nor does a single group.
        everywhere = _shared_start([titles[0] for titles in members.values()])
        return alike >= 0.8 * len(shared) and _most(shared, lambda titles: _shared_start(titles) > everywhere)
    return is_handle and _most(list(members.items()), lambda pair: pair[0].split("-") == pair[1][0])
