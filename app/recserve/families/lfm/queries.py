"""The queries other than recommendations."""

from typing import NotRequired, TypedDict

import numpy as np

from recserve.data.messages import quoted
from recserve.data.roles.columns import is_given
from recserve.data.roles.interactions import ROLES, interaction_columns
from recserve.data.table.base import Table
from recserve.data.vocabulary import Vocabulary
from recserve.errors import Invalid, NotFound
from recserve.families.lfm.index import NO_ITEMS, ItemLists
from recserve.families.lfm.model import LfmModel
from recserve.families.lfm.recommend import Entries, entries
from recserve.schemas.lfm import LfmFactorsPage, LfmPredict, LfmSimilar

_SIDES = ("user", "item")
_NONE_SEEN = ItemLists.repeated(NO_ITEMS, 1)


class Predictions(TypedDict):
    """A value for each row. `low` and `high` are the ends of a 90% interval, if the solver gives one."""

    ratings: np.ndarray
    known: np.ndarray
    low: NotRequired[np.ndarray]
    high: NotRequired[np.ndarray]


class SimilarItems(TypedDict):
    """Most alike first."""

    items: Entries


class FactorsPage(TypedDict):
    """`factors` is (ids, factors), and `total` counts the ids of all pages."""

    ids: list[str]
    factors: np.ndarray
    total: int
    biases: NotRequired[np.ndarray]


class Matrix(TypedDict):
    """`ratings` is (users, items)."""

    users: list[str]
    items: list[str]
    ratings: np.ndarray


def predict(model: LfmModel, request: LfmPredict, table: Table) -> Predictions:
    if model.rating is None:
        raise Invalid(
            "This model ranks items and predicts no ratings. Ask `recommend` with `only` to score chosen items, "
            "or fit ratings with `task: both`."
        )
    columns = _pair_columns(model, request, table)
    user, item = _numbers(model.users, table, columns["user"]), _numbers(model.items, table, columns["item"])
    answer: Predictions = {"ratings": model.rating.predict(user, item), "known": (user >= 0) & (item >= 0)}
    if interval := model.rating.interval(user, item):
        answer["low"], answer["high"] = interval
    return answer


def _pair_columns(model: LfmModel, request: LfmPredict, table: Table) -> dict[str, str]:
    """The columns that the request names, or else those of the fit, or else those with usual names."""
    named: dict[str, str | None] = {role: None for role in ROLES if role not in _SIDES}
    for role in _SIDES:
        fitted = model.columns.get(role)
        if fitted and table.named and not is_given(request, role) and (column := table.find(fitted)):
            named[role] = column
    update = {f"{role}_column": column for role, column in named.items()}
    return interaction_columns(table, request.model_copy(update=update))


def _numbers(known: Vocabulary, table: Table, column: str) -> np.ndarray:
    """Each row's number in the model: -1 if its id is unknown or empty."""
    ids, codes = table.encode(column, may_be_empty=True)
    return np.append(known.find(ids.take(range(len(ids)))), np.int32(-1))[codes]


def similar(model: LfmModel, request: LfmSimilar) -> SimilarItems:
    item = model.items.get(request.item)
    if item < 0:
        raise NotFound(f"The model has no item {quoted(request.item)}. Ids are text, exactly as they were fitted.")
    itself = np.array([item], np.int32)
    items, scores = model.similar_index.best(model.directions(slice(item, item + 1)), request.n, _NONE_SEEN, itself)
    return {"items": entries(model, items, scores)[0]}


def factors(model: LfmModel, request: LfmFactorsPage) -> FactorsPage:
    ids = model.users if request.side == "users" else model.items
    page = slice(request.offset, request.offset + request.limit)
    vectors, biases = side_factors(model, request)
    answer: FactorsPage = {"ids": ids.take(range(len(ids))[page]), "factors": vectors[page], "total": len(ids)}
    if biases is not None:
        answer["biases"] = biases[page]
    return answer


def side_factors(model: LfmModel, request: LfmFactorsPage) -> tuple[np.ndarray, np.ndarray | None]:
    if model.ranking and request.task != "rating":
        return model.ranking.users if request.side == "users" else model.ranking.items.vectors, None
    if model.rating and request.task != "ranking":
        return model.rating.factors(request.side), model.rating.biases(request.side)
    raise Invalid(f"This model has no {request.task} factors. Leave `task` out, or fit with `task: both`.")


def factors_size(model: LfmModel, request: LfmFactorsPage) -> int:
    rows, width = side_factors(model, request)[0].shape
    return min(request.limit, max(rows - request.offset, 0)) * width


def matrix(model: LfmModel) -> Matrix:
    if model.rating:
        values = model.rating.matrix()
    else:
        assert model.ranking
        values = model.ranking.users @ model.ranking.items.vectors.T
    users, items = (ids.take(range(len(ids))) for ids in (model.users, model.items))
    return {"users": users, "items": items, "ratings": values}
