"""What the name of an attribute says about it."""

import re

_WORD = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+")


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# The nouns that may stand before "name" or "title" in the name of a title.
ITEM_NOUNS = word_set(
    "item product prod lineitem line movie film book article song track game listing recipe video course post page "
    "show episode display full g"
)
CATEGORIES = word_set(
    "category categories cat subcategory genre genres tag tags keyword keywords topic topics type kind class brand "
    "vendor manufacturer maker publisher author authors artist director directors cast actors series collection "
    "collections department aisle section color colour material materials style theme flavor flavour cuisine "
    "ingredients gender language kategorie marke categoria categoría marca catégorie marque farbe geschlecht género "
    "类别 分类 品牌"
)
# How an item is sold, stored or addressed, which says nothing of what it is.
LOGISTICS = word_set(
    "price prices cost msrp rrp currency tax taxable vat discount sale promo promotion badge featured stock "
    "instock inventory qty quantity availability available backorders warehouse shipping delivery fulfillment "
    "status condition visibility visible published url urls uri link links href slug permalink handle image "
    "images img thumbnail picture photo date time timestamp created updated modified sku skus gtin ean upc isbn "
    "asin mpn barcode uuid guid position sort layout template store stores websites upsells count weight grams "
    "unit preis precio prezzo preço prijs prix bestand lager lagerbestand verfügbarkeit lieferzeit disponibilidad "
    "disponibilité voorraad 价格 库存"
)
# What a shop says of an item for a while, to sell it or to manage it.
MERCHANDISING = word_set(
    "new hot bestseller best top trending popular clearance outlet offer deal exclusive limited preorder gift "
    "active enabled archived deleted returnable"
)
SIZES = word_set("size sizes größe grösse groesse talla taille taglia maat tamanho")
KEYS = word_set("id ids code codes key no nr number ref")
VECTORS = word_set("embedding embeddings embed emb vector vectors vec")
MEASURES = SIZES | word_set(
    "dimensions dims location coordinates coords geo latlng ratings lengths widths volumes weights doses hours"
)


def words_of(name: str) -> list[str]:
    """`Variant SKU`, `variant_sku` and `variantSku` all give "variant" and "sku". Digits are left out."""
    return [word.casefold() for word in _WORD.findall(name)]


def without_item_nouns(name: str) -> list[str]:
    """`product_name` and `Name` both give just "name"."""
    return [word for word in words_of(name) if word not in ITEM_NOUNS]


def is_plain_title(name: str) -> bool:
    """Whether the name can only be that of the item's own title, unlike `genre_names`."""
    return without_item_nouns(name) in (["title"], ["name"])


def names_a_label(name: str) -> bool:
    """Whether the name is like `gender` or `brand_id`, whose value F or 0 is one of several and no flag."""
    words = words_of(name)
    return bool(words) and (words[-1] in CATEGORIES or (words[-1] in KEYS and not CATEGORIES.isdisjoint(words)))
