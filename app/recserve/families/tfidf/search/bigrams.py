"""Words with nothing between them, as in Chinese, are also indexed and searched for as bigrams.

Without spaces the segmentation is a guess, and a name that the dictionary lacks falls into single characters.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from recserve.data.factorizing import factorize
from recserve.data.text.scanning import TOUCHING
from recserve.data.text.tokenizer import Words
from recserve.families.tfidf.search.kernels import ForwardIndex
from recserve.kernels.jit import exact_kernel


@dataclass(frozen=True, eq=False)
class Bigrams:
    """The bigram of the terms a and b has the key a × `terms` + b. The sorted `keys[i]` is the term `terms` + i."""

    terms: int
    keys: np.ndarray

    @classmethod
    def learn(cls, words: Words, term_of: np.ndarray, terms: int) -> tuple["Bigrams", ForwardIndex]:
        """The bigrams that occur, and the texts as sequences of them."""
        seconds, keys = _touching(words.form, words.gaps, words.starts, term_of, terms)
        distinct, form = factorize(pl.Series(keys))
        keys, ranks = np.unique(distinct.to_numpy(), return_inverse=True)
        return cls(terms, keys), (form, np.searchsorted(seconds, words.starts), (terms + ranks).astype(np.int32))

    def queries(self, words: Words, term_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each word's term followed by the bigram that it ends, or -1 for either, and where each text's terms start."""
        seconds, keys = _touching(words.form, words.gaps, words.starts, term_of, self.terms)
        places = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        known = self.keys[places] == keys
        terms = np.full((len(words.form), 2), -1, np.int32)
        terms[:, 0], terms[seconds[known], 1] = term_of[words.form], self.terms + places[known]
        return terms.ravel(), 2 * words.starts


@exact_kernel
def _touching(
    form: np.ndarray, gaps: np.ndarray, starts: np.ndarray, term_of: np.ndarray, terms: int
) -> tuple[np.ndarray, np.ndarray]:
    """The int64 places in `Words` where a term touches the one before it in its text, and the keys of those pairs."""
    most = np.count_nonzero(gaps == TOUCHING) + 1
    seconds, keys, count = np.empty(most, np.int64), np.empty(most, np.int64), 0
    for text in range(len(starts) - 1 if most > 1 else 0):
        first = -1
        for word in range(starts[text], starts[text + 1]):
            second = term_of[form[word]]
            seconds[count], keys[count] = word, np.int64(first) * terms + second
            count, first = count + ((gaps[word] == TOUCHING) & (min(first, second) >= 0)), second
    return seconds[:count], keys[:count]
