"""The one tokenizer: texts to words as they are written, with what lies between them."""

import re
import secrets
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
import regex

from recserve.data.text import scanning
from recserve.data.text.markup import visible_text
from recserve.data.text.spelling import hyphenate_raised_dots
from recserve.kernels.pool import CACHED_ROWS, map_blocks
from recserve.kernels.progress import SILENT, Progress

Texts = pl.Series | Sequence[str]

_BLOCK_BYTES = 1 << 20
# The words of so much Chinese stay in a near cache while each is a string.
_CUT_CHARACTERS = 1 << 14
_SEAM = "\u200b"
_HAN = "\u3005\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
HAN_RUN = re.compile(f"([{_HAN}]+)")
# Words are numbered by first appearance, so the salt changes no result. It keeps crafted words from colliding.
_SALT = secrets.randbits(62)
# These write an article and its noun as one: l'eau.
_ELIDING = ("catalan", "french", "italian")

_SPACES = {r"\s": scanning.BLANK, r"\n": scanning.NEWLINE}
_WORDS = _SPACES | {
    r"[\p{L}\p{Nl}]": scanning.LETTER,
    r"\p{Ll}": scanning.LOWER,
    r"[\p{Nd}²³¹₀-₉]": scanning.DIGIT,
    f"[{_HAN}]": scanning.HAN,
    r"\p{Hiragana}": scanning.HIRAGANA,
    r"[[\p{Katakana}&&\p{L}]ーｰﾞﾟ]": scanning.KATAKANA,
    r"[\p{M}\u200c\u200d\u00ad\u2060]": scanning.MARK,
    r"['’_&·״]": scanning.INSIDE,
    r"\.": scanning.DOT,
    r",": scanning.COMMA,
    r"[+#]": scanning.SUFFIX,
    r"[\-‐‑/@]": scanning.JOINER,
    _SEAM: scanning.SEAM,
}


@dataclass(frozen=True)
class Words:
    """Tokenized texts. `forms` are the distinct words as written.

    Word i is `forms[form[i]]`, and `gaps[i]` is what lies before it. Text t holds the words from `starts[t]` to
    `starts[t + 1]`. `form` is int32[words], `gaps` is uint8[words] and `starts` is int64[texts + 1].
    """

    forms: list[str]
    form: np.ndarray
    gaps: np.ndarray
    starts: np.ndarray

    def cut(self, begins: np.ndarray, ends: np.ndarray) -> "Words":
        """Each stretch of words from a begin to before its end, as a text of its own."""
        starts = np.concatenate([[0], np.cumsum(ends - begins)])
        places = np.arange(starts[-1]) + np.repeat(begins - starts[:-1], ends - begins)
        return Words(self.forms, self.form[places], self.gaps[places], starts)

    def shortened(self, longest: int) -> "Words":
        """Up to `longest` words of each text."""
        return self if len(self.form) <= longest else self.take(np.arange(len(self.starts) - 1), longest)

    def take(self, texts: np.ndarray, longest: int) -> "Words":
        """Up to `longest` words of some of the texts, with only the forms that they use."""
        words = self.cut(self.starts[texts], np.minimum(self.starts[texts + 1], self.starts[texts] + longest))
        used, form = np.unique(words.form, return_inverse=True)
        return Words([self.forms[at] for at in used.tolist()], form.astype(np.int32), words.gaps, words.starts)


def prepare(text: str) -> str:
    """A text with markup, escapes or raised dots, as the scanner should see it."""
    text = visible_text(text)
    return hyphenate_raised_dots(text) if "·" in text else text


def tokenize(
    texts: Texts,
    tokenizer: str = "words",
    language: str = "none",
    progress: Progress = SILENT,
    prepare: Callable[[str], str] = prepare,
) -> Words:
    """Split texts into words, or with the tokenizer "whitespace" into whatever lies between spaces."""
    classes = _classes(tokenizer, language in _ELIDING)
    # The dictionary is Chinese, and would break Japanese words.
    segmented = tokenizer == "words" and language != "japanese"

    def scan_block(start: int, stop: int) -> tuple[bytes, np.ndarray, np.ndarray, np.ndarray]:
        block = texts[start:stop]
        strings = block.fill_null("").to_list() if isinstance(block, pl.Series) else block
        if tokenizer == "words":
            strings = [prepare(s) if "<" in s or "&" in s or "\\" in s or "·" in s else s for s in strings]
        if segmented and not all(map(str.isascii, strings)):
            step = rows_per_block(strings, _CUT_CHARACTERS)
            strings = [text for at in range(0, len(strings), step) for text in _segmented(strings[at : at + step])]
        return _scan(list(map(str.encode, strings)), classes)

    rows = rows_per_block(texts, _BLOCK_BYTES)
    if len(texts) <= rows:
        listing, form, gaps, counts = scan_block(0, len(texts))
    else:
        listings, forms, all_gaps, all_counts = zip(*map_blocks(scan_block, len(texts), rows, progress), strict=True)
        # Each block numbered its own words. Scanning their lists gives the numbers that they share.
        listing, shared, _, sizes = _scan(listings, _classes("whitespace", False))
        for local, numbers in zip(forms, np.split(shared, np.cumsum(sizes)[:-1]), strict=True):
            local[:] = numbers.take(local)
        form, gaps, counts = np.concatenate(forms), np.concatenate(all_gaps), np.concatenate(all_counts)
    starts = np.zeros(len(texts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return Words(listing.decode().split("\n")[:-1], form, gaps, starts)


def rows_per_block(texts: Texts, block_bytes: int) -> int:
    if isinstance(texts, pl.Series):
        size = texts.str.len_bytes().cast(pl.Int64).sum()
    else:
        # In parts, so that other threads get the GIL.
        size = sum(sum(map(len, texts[at : at + CACHED_ROWS])) for at in range(0, len(texts), CACHED_ROWS))
    return max(len(texts) * block_bytes // (int(size) + len(texts) + 1), 1)


def _scan(texts: Sequence[bytes], classes: np.ndarray) -> tuple[bytes, np.ndarray, np.ndarray, np.ndarray]:
    """The distinct words a line each, every word's number and gap, and each text's count of words."""
    text = np.frombuffer(b"".join(texts), np.uint8)
    ends = np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()
    most = len(text) // 2 + len(texts)
    spans, gaps, counts = np.empty((most, 2), np.int64), np.empty(most, np.uint8), np.empty(len(texts), np.int64)
    words = scanning.find_words(text, ends, classes, spans, gaps, counts)
    form, listing = np.empty(words, np.int32), np.empty(len(text) + words, np.uint8)
    listed = scanning.number_words(text, spans[:words], _SALT, form, listing)
    return listing[:listed].tobytes(), form, gaps[:words].copy(), counts


def _segmented(texts: Sequence[str]) -> Sequence[str]:
    """With a seam between Chinese words."""
    # To the scanner, one control character is as good as another.
    parts = HAN_RUN.split("\0".join([text.replace("\0", "\1") for text in texts]))
    if len(parts) == 1:
        return texts
    import rjieba  # Loading its dictionary takes a moment, and most texts never need it.

    # One call cuts all the runs. Guessing at unknown words would cut a query and a document differently.
    words = rjieba.cut("\n".join(parts[1::2]), False)
    parts[1::2] = _SEAM.join(words).split(f"{_SEAM}\n{_SEAM}")
    return "".join(parts).split("\0")


@cache
def _classes(tokenizer: str, eliding: bool) -> np.ndarray:
    """The class of each code point. A later pattern overrides an earlier one."""
    words = tokenizer == "words"
    classes = np.full(sys.maxunicode + 1, scanning.OTHER if words else scanning.LOWER, np.uint8)
    # Unicode has only Han past its second plane.
    characters = np.arange(0x20000, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    if words:
        classes[0x20000:0x323B0] = scanning.HAN
    for pattern, kind in (
        (_WORDS if words else _SPACES) | ({"['’]": scanning.OTHER} if eliding and words else {})
    ).items():
        for run in regex.finditer(f"(?V1){pattern}+", characters):
            classes[run.start() : run.end()] = kind
    return classes
