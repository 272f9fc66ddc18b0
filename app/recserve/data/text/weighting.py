"""TF-IDF term weights, for search, for text features and for the recommender's item vectors."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

K1, B = 1.5, 0.75


@dataclass(frozen=True)
class Weighting:
    """A term's weight in a document is `frequency` × `idf`. With n of the N documents holding the term:

    | `name`    | `frequency`                                                    | `idf`                     |
    |-----------|----------------------------------------------------------------|---------------------------|
    | bm25      | count (k1 + 1) / (count + k1 (1 − b + b length / mean_length)) | ln((N + 1) / (n + ½))     |
    | classic   | count / length                                                 | log10((N + 1) / (n + 1))  |
    | sublinear | 1 + ln(count)                                                  | 1 + ln((N + 1) / (n + 1)) |

    The first is Okapi BM25 with Lucene's idf. The last is scikit-learn's with `sublinear_tf`.
    """

    name: str
    documents: int
    mean_length: float = 1.0

    def idf(self, document_counts: np.ndarray) -> np.ndarray:
        if self.name == "bm25":
            return np.log((self.documents + 1) / (document_counts + 0.5))
        ratio = (self.documents + 1) / (document_counts + 1)
        return np.log10(ratio) if self.name == "classic" else 1 + np.log(ratio)

    def frequency(self, counts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        if self.name == "bm25":
            return counts * (K1 + 1) / (counts + K1 * (1 - B) + K1 * B / self.mean_length * lengths)
        return counts / lengths if self.name == "classic" else 1 + np.log(counts)

    def unit_vectors(self, counts: csr_array, idf: np.ndarray) -> csr_array:
        """Turn float32 counts[documents, terms] into weights in place, in rows that have length 1 or are empty.

        `idf` is float32[terms], and a term with 0 is dropped. Scaling the rows makes up for the documents' lengths, so
        each counts as having the mean length.
        """
        lengths = np.full(1, self.mean_length, np.float32)
        counts.data = self.frequency(counts.data, lengths) * idf.take(counts.indices)
        counts.eliminate_zeros()
        sizes = np.diff(counts.indptr)
        squares = np.add.reduceat(counts.data**2, counts.indptr[:-1][sizes > 0])
        counts.data /= np.repeat(np.sqrt(squares), sizes[sizes > 0])
        return counts
