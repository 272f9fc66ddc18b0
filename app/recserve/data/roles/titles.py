"""Which column names say that the cells name or title their rows."""

import re
import unicodedata
from functools import lru_cache

_LONGEST_NAME = 200
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_TITLE = re.compile(
    r"(?:name|title|headline|titel|bezeichnung|naam|namn|navn)s?\b"
    r"|\b(?:heading|nom|titre|libell[eé]|d[eé]signation|nombre(?! d)|nombre del? (?:producto|art[ií]culo)|t[ií]tulo"
    r"|nome|titolo|nazwa|tytuł|n[aá]zev|başlık|adı|название|наименование|заголовок)\b"
    r"|名称|名稱|品名|标题|標題|书名|タイトル|상품명|제목"
)
# Whose name it is, if not the row's; or what else the column holds about a name.
_OTHER = re.compile(
    r"\b(?:first|last|middle|given|family|sur|nick|vor|nach|user|customer|client|kunden?|member|author|agent|owner"
    r"|reviewer|profile|screen|contact|billing|shipping|login|file|image|host|domain|event|option\d*"
    r"|id|code|key|url|slug|length|type)(?:name)?\b"
)


def names_a_title(name: str) -> bool:
    """Whether the name is like `product_name`, `Name` or `Title (en)`, and unlike `customer_name` or `filename`."""
    return len(name) <= _LONGEST_NAME and _names_a_title(name)


@lru_cache(maxsize=4096)
def _names_a_title(name: str) -> bool:
    words = re.sub(r"[\W_]+", " ", _WORD_START.sub(" ", unicodedata.normalize("NFKC", name)).lower())
    return bool(_TITLE.search(re.sub(r"\d+\b", "", words))) and not _OTHER.search(words)
