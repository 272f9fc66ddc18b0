"""Generated texts."""

from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl


class Language(NamedTuple):
    words: list[str]
    function_words: list[str]
    space: str


_SYLLABLES = ["".join(pair) for pair in product("bdgkmnprtvz", "aiou")]
ENGLISH = Language(
    ["".join(parts) for parts in product(_SYLLABLES, repeat=3)],
    ["the", "of", "and", "in", "to", "a", "is", "for", "with", "on"],
    " ",
)
_CHARACTERS = (
    "山水火木金土日月星云风雨雪电花草树林田河海湖江石铁铜银玉米面茶酒肉鱼鸟马牛羊虫龙"
    "书画纸笔门窗车船路桥城村店厂校园衣鞋帽床桌灯钟琴球药病医农工商兵学生师友家国民族"
    "红黄蓝绿黑白春夏秋冬东南西北高低长短新旧快慢冷热轻重明暗远近安平文化科技信息数据"
)
CHINESE = Language(["".join(pair) for pair in product(_CHARACTERS, repeat=2)], [*"的了和是在与，。，、"], "")


def generate(documents: int, language: Language = ENGLISH, longer: int = 1) -> pl.DataFrame:
    """Texts of about 80 × `longer` words from a Zipf vocabulary.

    Each names its `subject`, a two-word phrase, three times in every 80 words. Its `query` is seven of its words.
    """
    random, vocabulary = np.random.default_rng(0), pl.Series(language.words).shuffle(0)
    lengths = 20 + random.lognormal(3.8, 0.8, documents * longer).astype(int)
    starts, owners = lengths.cumsum() - lengths, np.arange(documents).repeat(longer)
    ranks = (20 * (len(vocabulary) / 20) ** random.random(lengths.sum())).astype(int) - 20
    words = pl.concat([vocabulary, pl.Series(language.function_words)])
    is_function_word = random.random(len(ranks)) < 0.4
    ranks[is_function_word] = random.integers(len(vocabulary), len(words), is_function_word.sum())
    subjects = random.integers(len(vocabulary), size=(documents, 2))
    for place in (starts, starts + lengths // 2, starts + lengths - 4):
        ranks[place], ranks[place + 3] = len(vocabulary), len(vocabulary) + 1
        ranks[place + 1], ranks[place + 2] = subjects[owners].T
    table, text = pl.DataFrame({"id": owners.repeat(lengths), "text": words[ranks]}), pl.col("text")
    table = table.group_by("id", maintain_order=True).agg(
        text.str.join(language.space), query=text.slice(2, 7).str.join(language.space)
    )
    return table.with_columns(subject=vocabulary[subjects[:, 0]] + language.space + vocabulary[subjects[:, 1]])
