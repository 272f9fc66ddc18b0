"""A rough part of speech for each word, its role, told from its spelling and from short lists of general words."""

import re
from functools import lru_cache

import numpy as np

from recserve.data.text.analyzer import PARTICLE, Analyzer
from recserve.data.text.spelling import fold
from recserve.data.text.stop_words import STOP_WORDS
from recserve.data.text.tokenizer import HAN_RUN
from recserve.families.tfidf.keywords.kernels import (
    ACRONYM,
    ACTION,
    CAPITALIZED,
    FILLER,
    MODIFIER,
    NOUN,
    NUMBER,
    TITLE,
    VAGUE,
)
from recserve.families.tfidf.keywords.scoring import FEW_DOCUMENTS

# Without a list of function words, they are taken to be those in more than this share of the documents.
_FUNCTION_WORD_SHARE = 0.3
_LONGEST_WORD, _LONGEST_CODE = 40, 12
# A long word that keeps turning to digits or capitals is a hash or encoded data.
_CODE_BOUNDARIES = re.compile(r"[a-z][A-Z0-9]|[0-9][A-Za-z]|[A-Z][0-9]")

_VERBS = """
    accept accomplish achieve add address adopt affect agree aim allow analyse analyze appear apply appreciate argue
    arise ask assess assume attempt avoid become begin believe belong bring call carry cause characterize choose claim
    combine come compare concern conclude conduct confirm consider consist constitute construct contain continue
    contribute create deal decide define deliver demonstrate depend derive describe determine develop devise discover
    discuss eliminate emphasize employ enable encounter enhance enjoy ensure establish evaluate examine exhibit exist
    expect explain exploit explore express extend facilitate fail feel find focus follow forget formulate generate get
    give go guess happen hear help highlight hope identify illustrate imagine implement imply improve include
    incorporate increase indicate intend introduce investigate involve keep know lead leave let like look lose
    maintain make mention need obtain occur offer outline outperform overcome perform possess prefer present prevent
    produce propose prove provide put realize receive recommend reduce refer reflect regard relate rely remain
    remember represent require reveal satisfy say see seek seem send serve show solve speak specify suffer suggest
    summarize suppose take talk tell tend thank think treat try understand use utilize validate verify want wish
    wonder write start disagree bother buy die wait stop yield
"""
_FILLERS = """
    arose became began begun brought came chose chosen dealt felt found forgot got gotten gave given went gone heard
    kept knew known led made meant said saw seen sent shown sought spoke took taken told thought understood wrote
    written based due according able unable available possible likely useful various different certain particular
    previous recent new novel existing important significant good better best bad worse worst great nice excellent
    interesting suitable appropriate main well less least enough almost perhaps maybe sometimes together instead
    indeed otherwise anyway away ago back far later earlier today yesterday tomorrow soon yes yeah ok okay oh hi hello
    please sorry sure pretty one ones two three four five six seven eight nine ten first second third last next lot
    lots bit thing things stuff way ways kind sort paper article author authors example examples result results
    resulting study studies studied fact actual whole entire little et al re imho btw use course cheers regards afraid
    aint dont cant doesnt didnt im ive gonna bought sold anybody's anyone's everybody's everyone's somebody's
    someone's one's welcome higher highest lower lowest newer older larger smaller latest
"""
_VAGUE = """
    approach approaches method methods technique techniques problem problems case cases number numbers type types part
    parts question questions answer answers issue issues point points reason reasons idea ideas work works time times
    year years day days week weeks month months people person guy guys term terms order set sets mean means end level
    form place value values effect effects experiment experiments framework effectiveness advance post mail
    address aim call claim focus help lead leave look offer talk yield
"""
# Fillers that lead many names.
_TITLES = re.compile("new|great|good|best|bad|little|first|second|third|last|next|one|two|three|four|five|six|seven")
_MODIFIERS = "big small large high low long short old real true wrong right hard easy simple full general similar"
# Words that end like an adverb, a participle or an adjective, and are nouns.
_NOUNS = """
    family supply assembly anomaly italy july reply rally ally butterfly monopoly jelly belly speed seed feed breed
    weed greed creed hundred table cable variable bible vegetable timetable
"""
_ADVERB_OR_CLAUSE = re.compile(r"[a-z]{3,}ly|.+'(?:ll|d|ve|re)")
_ADJECTIVE = re.compile(r"[a-z]{2,}(?:[a-z]ed|ous|ful|less|able|ible|ical|ional|'s)")

_CHINESE_FILLERS = """
    提出 进行 采用 利用 使用 运用 研究 介绍 探讨 讨论 阐述 论述 表明 说明 证明 给出 得到 得出 获得 取得 具有 存在 实现
    建立 提供 提高 解决 发现 认为 指出 包括 成为 作为 达到 导致 引起 产生 形成 出现 需要 考虑 结合 引入 提升 促进 本文
    文章 结果 目的 结论 不同 主要 重要 一定 相应 有效 显著 明显 进一步 目前 当前 浅谈 浅析 试论 初探 探析 思考 方面
    情况 基础 问题 影响 比较 称之为 称为 遇到 进入 加强 种种 我院 笔者 喜欢 觉得 知道 希望 是从 是因为 强调 探究 探明
    遭受 降低 增加 减少 分别 不断 部分 内容 具体 相关 有关 随 达 用 做 作 呈 均为
"""
_CHINESE_VAGUE = "方法 分析 应用 作用 过程 特点 意义 发展 条件 效果 关系 因素 时候 东西"
# By the first letter of the dictionary's part of speech: adverbs, pronouns, particles, numerals and their like.
_CHINESE_ROLES = dict.fromkeys("cdeoprtuyz", FILLER) | dict.fromkeys("abm", MODIFIER) | {"v": ACTION, "f": VAGUE}


def _inflections(verb: str) -> list[str]:
    if re.search("[^aeiou]y$", verb):
        return [verb, f"{verb}ing", f"{verb[:-1]}ies", f"{verb[:-1]}ied"]
    stems = (verb, verb.removesuffix("e"), verb + verb[-1])
    return [verb, f"{verb}s", f"{verb}es", *(stem + ending for stem in stems for ending in ("ed", "ing"))]


_ENGLISH = (
    dict.fromkeys(_NOUNS.split(), NOUN)
    | dict.fromkeys(_MODIFIERS.split(), MODIFIER)
    | dict.fromkeys([form for verb in _VERBS.split() for form in _inflections(verb)] + _FILLERS.split(), FILLER)
    | dict.fromkeys(_VAGUE.split(), VAGUE)
)
_CHINESE = dict.fromkeys(_CHINESE_FILLERS.split(), FILLER) | dict.fromkeys(_CHINESE_VAGUE.split(), VAGUE)


def roles(
    analyzer: Analyzer, forms: list[str], term: np.ndarray, document_counts: np.ndarray, documents: int
) -> np.ndarray:
    """The uint8 role of each form, given its term (-1 for a stop word) and how many of the documents hold that."""
    if analyzer.tokenizer == "whitespace":
        found = np.full(len(forms), NOUN, np.uint8)
    else:
        # Function words make poor keyphrases even where they are not stop words.
        function_words, english = STOP_WORDS.get(analyzer.language, ()), analyzer.stemmer == "english"
        pairs, chinese = zip(forms, fold(forms), strict=True), analyzer.language != "japanese"
        listed = [FILLER if word in function_words else _role(form, word, english, chinese) for form, word in pairs]
        found = np.array(listed, np.uint8)
    found[term < 0] = FILLER
    if analyzer.language not in STOP_WORDS and not analyzer.drops_hiragana and documents >= FEW_DOCUMENTS:
        found[document_counts > _FUNCTION_WORD_SHARE * documents] = FILLER
    return found


def _role(form: str, word: str, english: bool, chinese: bool) -> int:
    if len(form) > _LONGEST_WORD or (len(form) > _LONGEST_CODE and len(_CODE_BOUNDARIES.findall(form)) > 3):
        return FILLER
    if not word.isascii() and HAN_RUN.match(word):
        return _chinese_role(word) if chinese else NOUN
    if not word.isascii() and PARTICLE.fullmatch(word):
        return FILLER
    if word[0].isdigit() and not any(map(str.isalpha, word)):
        return NUMBER
    if len(word) == 1 and word.isascii():
        return VAGUE
    role = _english_role(word) if english else NOUN
    if form == word or not any(map(str.isupper, form)):
        return role
    if role == NOUN:
        return CAPITALIZED if form[1:].islower() else ACRONYM
    if _TITLES.fullmatch(word):
        return TITLE
    # Kelly and Fred are neither adverb nor participle.
    return role if word in _ENGLISH or len(word) > 5 else CAPITALIZED


def _english_role(word: str) -> int:
    if word in _ENGLISH:
        return _ENGLISH[word]
    return FILLER if _ADVERB_OR_CLAUSE.fullmatch(word) else MODIFIER if _ADJECTIVE.fullmatch(word) else NOUN


@lru_cache(maxsize=1 << 16)
def _chinese_role(word: str) -> int:
    import rjieba

    if word in _CHINESE:
        return _CHINESE[word]
    tag = rjieba.tag(word, False)[0][1]
    role = NOUN if tag == "vn" else _CHINESE_ROLES.get(tag[0], NOUN)
    return VAGUE if len(word) == 1 and role != FILLER and tag not in ("n", "a") else role
