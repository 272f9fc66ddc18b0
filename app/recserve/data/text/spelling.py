"""One spelling for the ways to write a word."""

import re
import unicodedata

_INVISIBLE = re.compile("[\u00ad\u2060]")
# The capital I belongs to both Turkish i's, and a title is too short to tell its language, so the two are one letter.
_VARIANTS = {"ı": "i", "i\u0307": "i", "ʼ": "'", "œ": "oe", "ș": "ş", "ț": "ţ", "l·l": "ll"}
_ELISION = (
    r"^(?:[cdjlmnst]|qu|jusqu|lorsqu|puisqu|quoiqu|un|all|dall|dell|nell|sull|coll|quell|quest|sant)'"
    r"(?=[aeiouyhà-æè-ïò-öù-ü\d])"
)
# The English possessive, and the cases that Turkish adds to a name.
_ENDING = r"'(?:s|[dt][ae]n?|n?[iuü]n|y?[aeiuü]|y?l[ae])$"
_CLITIC = re.compile(f"{_ELISION}|{_ENDING}")
_INITIALS = re.compile(r"[^\W\d](?:\.[^\W\d])+")
# Catalan writes l·l inside a word. Any other raised dot joins two, as in WALL·E.
_RAISED_DOT = re.compile(r"·(?<=[0-9A-Za-zÀ-ԯ]·)(?=[0-9A-Za-zÀ-ԯ])(?!(?<=[lL]·)[lL])")
_I_BY_BACK_VOWEL = re.compile(r"i(?=[^aeoöuü]{0,12}[aou])")
_ENDS_AFTER_BACK_VOWEL = re.compile(r"[aou][^aeoöuü]*+$")


def fold(forms: list[str]) -> list[str]:
    """The forms in lower case, composed, and of ordinary width."""
    text = "\n".join(forms)
    if text.count("\n") >= len(forms) > 0:
        return fold([form.replace("\n", " ") for form in forms])
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).replace("’", "'").replace("İ", "i")
    return text.lower().split("\n") if forms else []


def merge_letters(words: list[str]) -> list[str]:
    """Folded words, with one letter for those that capitals or keyboards confuse: ı and i, ß and ss, œ and oe."""
    text = "\n".join(words)
    if text.isascii():
        return words
    text = text.casefold()
    for variant, usual in _VARIANTS.items():
        text = text.replace(variant, usual)
    return text.split("\n")


def bare(word: str) -> str:
    """A folded word without what an apostrophe attaches to it: d'amélie, dell'arte, amélie's, izmir'de."""
    return _CLITIC.sub("", word)


def undotted(word: str) -> str:
    """Initials as one word, so that u.s.a is usa."""
    return word.replace(".", "") if _INITIALS.fullmatch(word) else word


def hyphenate_raised_dots(text: str) -> str:
    return _RAISED_DOT.sub("-", text)


def with_vowel_harmony(word: str) -> str:
    """A Turkish word with ı for each i among back vowels, without which the stemmer does not know its endings."""
    word = _I_BY_BACK_VOWEL.sub("ı", word)
    return _ENDS_AFTER_BACK_VOWEL.sub(lambda ending: ending[0].replace("i", "ı"), word)
