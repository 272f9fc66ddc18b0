"""The text that a reader sees, without the HTML and the backslash escapes that an export leaves in a cell."""

import html
import re
import threading
from collections.abc import Mapping

from lxml import etree

# Elements that do not part words, as in <b>T</b>ea.
_INLINE = "a|abbr|b|bdi|bdo|big|cite|code|del|em|font|i|ins|kbd|mark|nobr|s|small|span|strike|strong|sub|sup|tt|u|wbr"
_BLOCKS = (
    "p|br|hr|div|ul|ol|li|dl|dt|dd|h[1-6]|table|thead|tbody|tfoot|tr|td|th|img|meta|pre|blockquote|center|section"
    "|article|figure|html|body"
)
_INLINE_ELEMENTS = frozenset(_INLINE.split("|"))
_UNSEEN_ELEMENTS = frozenset(["script", "style", "template", "noscript", "iframe", "svg", "xml"])
_UNSEEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)

# A browser takes any "<" before a letter for a tag, and would lose the words of a<b, List<String> and <ann@mail.org>.
# So a tag must look like one: an end tag, a usual element, any element with an attribute's value, or a comment.
_NAME = r"[a-z][\w:-]{0,40}+"
_MARKUP = rf"""
    /{_NAME}\s*+>
    | (?:{_INLINE}|{_BLOCKS})(?:\s++(?:hidden|nowrap|noshade|itemscope|data-[\w-]++))*+\s*+/?>
    | {_NAME}(?:\s*+/> | (?:\s++[\w:@.-]++){{1,8}}+\s*+=\s*+\\?["'] | \s++[\w:-]++=[^<>]*+>)
    | !-- | !doctype | !\[ | \?xml
"""
_TAG = re.compile(rf"<(?:{_MARKUP})", re.IGNORECASE | re.VERBOSE)
_OTHER_BRACKET = re.compile(rf"<(?!{_MARKUP})({_NAME})?", re.IGNORECASE | re.VERBOSE)
_END_TAG = re.compile(rf"</({_NAME})\s*+>", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,32};")
_ESCAPED_AGAIN = re.compile(r"&(?:amp;){1,3}(?=#?\w{1,32};)")
_ESCAPED_TAG = re.compile(r"&lt;(?:/[a-z]|br\b)", re.IGNORECASE)

# The parser searches all open elements for each stray end tag, so it starts afresh once too many are open.
_DEEPEST = 512
_PIECE = re.compile(r".{1,8192}[^<]*", re.DOTALL)

_SPACES = {"n": "\n", "r": "\r", "t": "\t"}
_CODE = r"u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|x[aA]0"
_ESCAPE = re.compile(rf"\\{{1,2}}([nrt]|{_CODE})|\\(['\"/])")
# Signs that a text's backslashes stand for themselves: a Windows path, or a TeX command.
_LITERAL_BACKSLASH = re.compile(
    rf"""
    \b[A-Za-z]:\\(?![nrt][^a-z]) | (?<!\S)(?:\\\\[\w.-]{{2,64}}|\.\.?|%\w+%)\\\w
    | \\[\w-]++\.(?:txt|csv|exe|dll|ini|log|bat|sys|docx?|xlsx?|pdf|jpg|png|zip)\b
    | \\(?![nrt]|{_CODE}|u[dD])[A-Za-z]
    | \\(?:nu|nabla|neq?|not|tau|theta|times|to|tan|tilde|text[a-z]{{0,2}}|rho|rm|ref|right|rightarrow|rangle)\b
    """,
    re.VERBOSE,
)


def visible_text(text: str) -> str:
    if "\\" in text:
        text = _unescaped(text)
    if "&" in text:
        text = _ESCAPED_AGAIN.sub("&", text)
        # Product feeds escape a whole page.
        if _ESCAPED_TAG.search(text) and not _TAG.search(text):
            text = decode_entities(text)
    if "<" in text and _TAG.search(text):
        return _READER.read(_with_only_tags_bracketed(text))
    return decode_entities(text) if "&" in text else text


def decode_entities(text: str) -> str:
    """Only those that end in a semicolon, so that ?a=1&copy=2 stays as it is."""
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def _unescaped(text: str) -> str:
    r"""Beside a path or a formula, a backslash before a word in lower case stays, as in C:\new and \theta."""
    has_literals = _LITERAL_BACKSLASH.search(text) is not None

    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        if code not in _SPACES:
            return chr(int(code[1:], 16)) if code else escape[2]
        return escape[0] if has_literals and text[escape.end() : escape.end() + 1].islower() else _SPACES[code]

    return _ESCAPE.sub(character, text)


def _with_only_tags_bracketed(page: str) -> str:
    """The page with each "<" that starts no tag as an entity. An unusual element is one if it has an end tag."""
    page = page.replace("<![CDATA[", "").replace("]]>", "")
    if not _OTHER_BRACKET.search(page):
        return page
    closed = {name.lower() for name in _END_TAG.findall(page)} - _INLINE_ELEMENTS
    return _OTHER_BRACKET.sub(lambda at: at[0] if (at[1] or "").lower() in closed else f"&lt;{at[0][1:]}", page)


class _VisibleParts:
    """A target for lxml's parser. It owns the text of the page being parsed, and belongs to one thread."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.unseen: list[bool] = [False]
        """For the page and each open element, whether its text is out of sight."""

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        unseen = self.unseen[-1] or tag in _UNSEEN_ELEMENTS
        if attributes and not unseen:
            unseen = "hidden" in attributes or _UNSEEN_STYLE.search(attributes.get("style", "")) is not None
        self.unseen.append(unseen)
        if tag not in _INLINE_ELEMENTS:
            self.parts.append("\n\n")

    def end(self, tag: str) -> None:
        self.unseen.pop()
        if tag not in _INLINE_ELEMENTS:
            self.parts.append("\n\n")

    def data(self, text: str) -> None:
        if not self.unseen[-1]:
            self.parts.append(text)

    def close(self) -> str:
        text = "".join(self.parts)
        self.parts, self.unseen = [], [False]
        return text


class _PageReader(threading.local):
    """Owns a parser for each thread, since making one takes longer than reading a short page."""

    def __init__(self) -> None:
        self._target = _VisibleParts()
        self._parser = etree.HTMLParser(target=self._target, huge_tree=True)

    def read(self, page: str) -> str:
        texts = []
        # The parser drops an end tag that closes nothing, though it parts words too.
        for piece in _PIECE.findall("<body>" + page.replace("</p>", "<br></p>").replace("</br>", "<br>")):
            if len(self._target.unseen) > _DEEPEST:
                texts.append(self._parser.close())
            self._parser.feed(piece)
        return "".join([*texts, self._parser.close()])


_READER = _PageReader()

_COMMON_TAG = re.compile(
    r"</?(?:(?P<inline>a|b|i|u|em|strong|span|font|sub|sup|code)"
    r"|p|br|hr|div|ul|ol|li|h[1-6]|table|thead|tbody|tr|td|th|img|meta|pre|blockquote|html|body)"
    r"(?: [\w-]{1,40}=[^<>]*+| ?/)?>",
    re.IGNORECASE,
)


def without_common_tags(text: str) -> str:
    """How an analyzer of revision 1 reads markup. Its vocabulary holds the words of styles and scripts."""
    return decode_entities(_COMMON_TAG.sub(lambda tag: "" if tag["inline"] else "\n\n", text))
