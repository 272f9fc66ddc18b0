"""The column names that usually go with each role."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

_ID_ENDINGS = ("id", "uuid", "key", "code", "number", "no", "nr", "num", "ref", "idx")


def _keys(nouns: str) -> str:
    return " ".join(noun + ending for noun in nouns.split() for ending in _ID_ENDINGS)


def _names(nouns: str) -> str:
    return " ".join(noun + ending for noun in nouns.split() for ending in ("name", "title"))


_USERS = "user customer cust client member household shopper buyer reviewer subscriber"
_OTHER_USERS = "visitor account person profile player listener reader viewer student patron guest contact"
_ITEMS = "item product prod movie film book article song track game listing recipe video"
_OTHER_ITEMS = "artist album course business restaurant hotel place venue anime show post content app joke beer news"
_BASKETS = "basket order invoice receipt"
_VISITORS = "userpseudoid anonymousid distinctid domainuserid visitorid"
_WOOCOMMERCE = "billingemail emailbilling orderkey productnetrevenue"
_DETAILS = "price unitprice total amount value revenue currency discount tax country category brand importid"

# Each role's names, from the likeliest tier to the least. Two columns in the best tier present are ambiguous.
_TIERS = {
    "user": (
        f"{_keys(_USERS)} uid",
        f"{_USERS} kunde kundennummer cliente usuario utilisateur 用户 用户id",
        _keys(_OTHER_USERS),
        f"{_OTHER_USERS} {_VISITORS}",
        "email customeremail useremail emailaddress billingemail emailbilling",
        f"{_names(_USERS)} login",
    ),
    "item": (
        f"{_keys(_ITEMS)} iid sku skuid stockcode asin isbn productsku itemsku lineitemsku tisku",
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
        "qtyordered itemquantity itemqty productquantity productqty tiquantity",
        "count plays playcount listens listencount clicks views purchases",
    ),
    "timestamp": (
        "timestamp ts",
        # Of two names for one moment, the one that tells the time of day comes first.
        "eventtimestamp transactiontimestamp unixtime unixreviewtime",
        "datetime eventtime transactiontime",
        "eventdate",
        "ordertimestamp orderedat purchasedat ratedat orderpurchasetimestamp occurredat",
        "invoicedate orderdate ordertime purchasedate purchasetime transactiondate reviewdate ratingdate",
        "date datum fecha 日期",
        "time when createdat created reviewtime 时间",
        "datecreated sentat",
    ),
    "event": (
        "event eventtype eventname",
        "action actiontype interaction interactiontype behavior behaviortype",
        "feedbacktype",
    ),
    "basket": (
        f"{_keys(_BASKETS)} tiorderid",
        _keys("cart"),
        f"{_BASKETS} cart",
        f"{_keys('transaction')} transaction",
        f"{_keys('session')} session",
    ),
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


class _Export(NamedTuple):
    """A program whose exports have several columns that could play a role, or a role under an odd name."""

    signs: str
    """Any of these names shows that the table is its export."""
    preferred: dict[str, str]
    """For each role, the names that win over the usual ones, best first."""
    unused: str = ""


_EXPORTS = {
    "Shopify": _Export(
        "lineitemquantity lineitemname lineitemsku", {"basket": "name", "timestamp": "createdat paidat"}
    ),
    # Here and in Magento, `item_id` numbers the order's line.
    "WooCommerce": _Export(
        f"{_WOOCOMMERCE} itemproductid",
        {"item": "sku itemsku productid itemproductid", "user": "customerid customeruser", "basket": "orderid"},
        "emailshipping",
    ),
    "Magento": _Export(
        "qtyordered incrementid", {"item": "sku productid", "weight": "qtyordered", "basket": "orderid incrementid"}
    ),
    "Snowplow": _Export(
        "derivedtstamp collectortstamp", {"event": "eventname", "timestamp": "derivedtstamp collectortstamp"}, "appid"
    ),
}
# A nested name is less likely than `user` or `item` at the top, and likelier than a vague name there.
_NESTED_TIER = 1.5
# A remark in brackets, as in "Rating (1-5)", is no part of a name, nor is RecBole's type, as in "user_id:token".
_REMARK = re.compile(r"(?:\(.*\)|:(?:token|float)(?:_seq)?)\s*$")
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
    return _USUAL.get(simplified(_REMARK.sub("", name)), {})


@lru_cache(maxsize=64)
def candidates(columns: tuple[str, ...]) -> dict[str, dict[str, float]]:
    """For each role, the columns with one of its usual names, and that name's tier."""
    found: dict[str, dict[str, float]] = {}
    names, exports = {simplified(column): column for column in columns}, _exports(columns)
    unused = {names.get(name) for export in exports for name in export.unused.split()}
    for column in columns:
        if column not in unused:
            for role, tier in (usual_roles(column) or _nested_roles(column)).items():
                found.setdefault(role, {})[column] = tier
    for export in exports:
        for role, preferred in export.preferred.items():
            if best := next((names[name] for name in preferred.split() if name in names), None):
                found.setdefault(role, {})[best] = -1
    return found


def _exports(columns: tuple[str, ...]) -> list[_Export]:
    return [export for export in _EXPORTS.values() if not _simple_names(columns).isdisjoint(export.signs.split())]


@lru_cache(maxsize=64)
def may_lack_items(columns: tuple[str, ...]) -> bool:
    """Whether these are the columns of a shop or an analytics tool, which also export tips, fees and page views."""
    return bool(_exports(columns)) or any(map(names_a_visitor, columns))


def _nested_roles(name: str) -> dict[str, float]:
    """The roles of `properties.sku` by its last step, and of `products.id` by its last two."""
    if "." not in name or len(name) > _LONGEST_NAME:
        return {}
    *path, field = name.split(".")
    # Snowplow ends the name of an entity with its version: `contexts_com_shop_product_1`.
    noun = re.sub(r"^(?:contexts|unstruct_event)_.*_([a-z]+)_\d+$", r"\1", path[-1]).removesuffix("s")
    roles = usual_roles(field) | usual_roles(noun + field)
    # Segment's `context` describes the app and the page; a nested `id` is its object's, and a `weight` the parcel's.
    unlikely = roles.keys() - {"user"} if path[0] == "context" else {"id", *["weight"] * (field == "weight")}
    return {role: tier + _NESTED_TIER for role, tier in roles.items() if role not in unlikely}


def names_a_visitor(name: str) -> bool:
    """Whether the column holds the id that an analytics tool gives to a browser or a phone."""
    return simplified(name.rpartition(".")[2]) in _VISITORS.split()


def names_no_user(name: str) -> bool:
    """Whether the column is known to hold something else, so that it cannot be a misspelt column of users."""
    roles = usual_roles(name) or _nested_roles(name)
    return roles.keys().isdisjoint(("user", "id")) and (
        bool(roles) or simplified(name.rpartition(".")[2]) in _DETAILS.split()
    )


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
