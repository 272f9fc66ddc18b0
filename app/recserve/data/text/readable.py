"""Which words and values are fit to name a group: those that tell a reader something."""

import polars as pl
import regex

from recserve.data.text.markup import visible_text

# Web and e-mail addresses, and the names of files. Both regex and Polars read this pattern.
_ADDRESS = r"(?i)://|\bwww\.|\w@\w+\.|\w\.(?:com|org|net|edu|gov|io|co\.uk|jpe?g|png|gif|webp|svg|pdf|html?|php|aspx?|mp[34])\b"
_IS_ADDRESS = regex.compile(_ADDRESS).search
_ADDRESS_PIECES = frozenset(["http", "https", "www", "com", "jpg", "jpeg", "png", "gif", "webp", "html"])
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
# In these scripts one character may be a word.
_SHORT_WORD = regex.compile(r"[\p{Han}\p{Hangul}]")
_LONGEST = 60


def is_readable(text: str) -> bool:
    """False for a year, a number, an address or a code such as D0 or AB-1234. "Apollo 13" has a word, and passes."""
    if len(text) > _LONGEST or _IS_ADDRESS(text) or text.lower() in _ADDRESS_PIECES:
        return False
    parts = (part for part in text.split() if not any(map(str.isdigit, part)))
    return any(len(word) > 1 or _SHORT_WORD.match(word) for part in parts for word in _WORD.findall(part))


def visible_prose(texts: pl.Series) -> pl.Series:
    """The texts without markup and addresses."""
    seen = pl.Series([visible_text(text or "") for text in texts.to_list()], dtype=pl.String)
    return seen.str.replace_all(rf"\S*(?:{_ADDRESS})\S*", " ")
