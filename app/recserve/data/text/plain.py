"""Words as people type them into a search box: in lower case, and without accents or apostrophes."""

import re
import unicodedata

from recserve.data.text.spelling import fold, merge_letters, undotted

# The accents of Latin, Greek and Cyrillic, and the vowel points of Hebrew and Arabic. Other scripts need their marks.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_UNDECOMPOSED = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "æ": "ae", "þ": "th"}
_INNER_MARKS = re.compile(r"['&_](?<=[^\n].)(?=[^\n])")
# Thai, kana, Han and Hangul, where spaces do not show reliably where a word ends.
UNSPACED = re.compile("[\u0e01-\u0e4e\u3005\u3007\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af]")


def plain(forms: list[str]) -> list[str]:
    """The plain spelling of each form: "L'Oréal" is "loreal", and "U.S.A" is "usa"."""
    if not forms:
        return []
    text = "\n".join(merge_letters(fold(forms)))
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text)))
        for letter, typed in _UNDECOMPOSED.items():
            text = text.replace(letter, typed)
    words = _INNER_MARKS.sub("", text).split("\n")
    return [undotted(word) if "." in word else word for word in words] if "." in text else words


def tokens_of(word: str) -> tuple[str, ...]:
    """A plain word itself, or its characters in a script without spaces, so that it is found inside a longer one."""
    return (word,) if word.isascii() or not UNSPACED.match(word) else tuple(word)
