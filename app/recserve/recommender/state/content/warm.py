"""Compile the kernels that only a large or changing catalogue reaches."""

import numpy as np

from recserve.recommender.ranking.kernels import scaled, strongest
from recserve.recommender.ranking.retrieval import Retrieval
from recserve.recommender.ranking.sparse_kernels import (
    overlay,
    scratch,
    sum_rows_at,
    sum_sparse_rows,
    sum_strong_entries,
)
from recserve.recommender.rules.allowed import Allowed
from recserve.recommender.rules.selections import Selection
from recserve.recommender.state.catalogue import Catalogue
from recserve.recommender.state.content.content import Content


def warm() -> None:
    shared = {"parent_sku": "tea", "embedding": [1.0, 0.5]}
    catalogue = Catalogue.of({id: {"name": f"green {id}", **shared} for id in ("sencha", "matcha")})
    selection, index = Selection.available(catalogue).narrowed({"name": "tea"}, "filter"), catalogue.indexes["name"]
    index.counts(selection.mask)
    index.values.only(np.ones(len(index.values), bool))
    items, weights, content = np.arange(2, dtype=np.int32), np.ones(2, np.float32), Content.of(catalogue)
    assert catalogue.groups is not None
    catalogue.groups.keep_best(items, weights.copy())
    alike = content.feature("content", items, weights, 1)
    alike.propose(Retrieval(Allowed(selection), 1))
    alike.at(items)
    rows = content.terms.vectors.rows(items), items, weights
    sum_rows_at(*rows, sum_sparse_rows(*rows, scratch(10))[0], scratch(10))
    sum_strong_entries(*rows, 10, scratch(10))
    strongest(overlay(weights, items, items, weights), 1)
    scaled(weights, 1.0, weights, items)
