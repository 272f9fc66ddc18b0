"""The column names that usually go with each role."""

import re
import unicodedata
from functools import lru_cache

_ID_ENDINGS = ("id", "uuid", "key", "code", "number", "no", "nr", "num", "ref", "idx")


def _keys(nouns: str) -> str:
    return " ".join(noun + ending for noun in nouns.split() for ending in _ID_ENDINGS)


def _names(nouns: str) -> str:
    return " ".join(noun + ending for noun in nouns.split() for ending in ("name", "title"))


_USERS = "user customer cust client member household shopper buyer reviewer subscriber"
_OTHER_USERS = "visitor account person profile player listener reader viewer student patron guest contact"
_ITEMS = "item product prod movie film book article song track game listing recipe video"
_OTHER_ITEMS = "artist album course business restaurant hotel place venue anime show post content app joke beer news"
_BASKETS = "basket order invoice cart receipt"
_VISITORS = "userpseudoid anonymousid distinctid domainuserid visitorid"
_WOOCOMMERCE = "billingemail emailbilling orderkey productnetrevenue"
_DETAILS = "price unitprice total amount value revenue currency discount tax country category brand importid"

# Each role's names, from the likeliest tier to the least. Two columns in the best tier present are ambiguous.
_TIERS = {
    "user": (
        f"{_keys(_USERS)} uid",
        f"{_USERS} kunde kundennummer cliente usuario utilisateur 用户 用户id",
        _keys(_OTHER_USERS),
        f"{_OTHER_USERS} userpseudoid anonymousid distinctid",
        "email customeremail useremail emailaddress",
        f"{_names(_USERS)} login",
    ),
    "item": (
        f"{_keys(_ITEMS)} iid sku skuid stockcode asin isbn productsku itemsku lineitemsku",
        f"{_ITEMS} artikel artikelnummer produkt producto produit 商品 商品id",
        f"{_keys(_OTHER_ITEMS)} variantid variantsku parentasin upc ean gtin barcode",
        _OTHER_ITEMS,
        f"{_names(_ITEMS)} lineitemname",
        _names(_OTHER_ITEMS),
    ),
    "rating": (
        "rating ratings",
        "stars star starrating userrating reviewrating bookrating movierating productrating ratingvalue bewertung 评分",
        "score reviewscore overall",
    ),
    "weight": (
        # Beside a quantity, `weight` may well be the parcel's.
        "weight quantity qty lineitemquantity quantityordered orderquantity orderqty units menge cantidad 数量",
        "count plays playcount listens listencount clicks views purchases",
    ),
    "timestamp": (
        "timestamp ts",
        "datetime eventtime eventtimestamp eventdate transactiontimestamp transactiontime unixtime unixreviewtime",
        "invoicedate orderdate ordertime ordertimestamp orderedat purchasedate purchasetime purchasedat ratedat "
        "transactiondate orderpurchasetimestamp occurredat reviewdate ratingdate",
        "date datum fecha 日期",
        "time when createdat created reviewtime 时间",
    ),
    "event": ("event eventtype eventname", "action actiontype interaction interactiontype behavior behaviortype"),
    "basket": (_keys(_BASKETS), _BASKETS, f"{_keys('transaction')} transaction", f"{_keys('session')} session"),
    "target": ("target label", "class classlabel labels outcome", "species"),
    "id": ("id", "docid documentid rowid recordid uuid"),
    "text": (
        "text texts document doc content body title abstract description summary review reviewtext comment comments "
        "subject message headline overview synopsis plot question answer feedback reviewtitle reviewbody "
        "productdescription shortdescription longdescription ticketsubject ticketdescription",
    ),
}
ROLES = tuple(role for role in _TIERS if role != "text")
KEY_ROLES = ("user", "item", "event", "basket", "target", "id")

_USUAL: dict[str, dict[str, int]] = {}
for _role, _tiers in _TIERS.items():
    for _tier, _words in enumerate(_tiers):
        for _word in _words.split():
            _USUAL.setdefault(_word, {}).setdefault(_role, _tier)

_LONGEST_NAME = 200
_ENDS_IN_ID = re.compile(r"(?i:[\W_]id)$|[a-z]I[dD]$").search


def simplified(name: str) -> str:
    """A name without case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def usual_roles(name: str) -> dict[str, int]:
    """The roles that a column of this name may have, each with its tier (0 is the likeliest)."""
    return _usual_roles(name) if len(name) <= _LONGEST_NAME else {}


@lru_cache(maxsize=4096)
def _usual_roles(name: str) -> dict[str, int]:
    # A remark in brackets, as in "Rating (1-5)", is no part of the name.
    return _USUAL.get(simplified(re.sub(r"\(.*\)\s*$", "", name)), {})


def names_a_visitor(name: str) -> bool:
    """Whether the column holds the id that an analytics tool gives to a browser or a phone."""
    return simplified(name.rpartition(".")[2]) in _VISITORS.split()


def names_no_user(name: str) -> bool:
    """Whether the column is known to hold something else, so that it cannot be a misspelt column of users."""
    roles = usual_roles(name)
    return "user" not in roles and (bool(roles) or simplified(name.rpartition(".")[2]) in _DETAILS.split())


def writes_guests_as_zero(columns: tuple[str, ...], user_column: str) -> bool:
    """Whether these are the columns of WooCommerce's orders, in which every guest is customer 0."""
    return not _simple_names(columns).isdisjoint(_WOOCOMMERCE.split()) and usual_roles(user_column).get("user") == 0


@lru_cache(maxsize=64)
def _simple_names(columns: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(simplified, columns))


def names_an_id(name: str) -> bool:
    """Whether the name is like `store_id`, `movieId` or `sku`."""
    roles = usual_roles(name)
    return any(roles.get(role) == 0 for role in ("user", "item", "id")) or bool(_ENDS_IN_ID(name))


def names_a_key(name: str) -> bool:
    """Whether the name says that the cells are ids or labels, not amounts."""
    return names_an_id(name) or any(role in KEY_ROLES for role in usual_roles(name))
