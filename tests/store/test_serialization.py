import hashlib
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.sparse import csr_array

from recserve.store.files.artefacts import Artefacts
from recserve.store.files.folder import Files
from recserve.store.files.serialization import from_state, to_state


@dataclass(frozen=True)
class Dense:
    points: np.ndarray


@dataclass(frozen=True)
class Sparse:
    matrix: csr_array
    shape: tuple[int, str]


@dataclass(frozen=True)
class Whole:
    parts: tuple[Dense | Sparse | None, ...]
    labels: list
    added_later: int = 5


def test_a_model_comes_back_with_its_types_and_names_no_class(tmp_path):
    model = Whole((Sparse(csr_array(np.eye(2, dtype="f4")), (2, "a")), None, Dense(np.arange(3))), [1, True, "1", 1.5])
    (tmp_path / "artefacts").mkdir()
    artefacts = Artefacts(Files(tmp_path))
    loaded = artefacts.read(artefacts.write("key", model), Whole)
    assert repr(loaded) == repr(model)
    assert loaded.parts[0].matrix.toarray().tolist() == [[1, 0], [0, 1]]
    assert b"test_state" not in (tmp_path / "artefacts/key.joblib").read_bytes()
    assert b"scipy" not in (tmp_path / "artefacts/key.joblib").read_bytes()


def test_the_checksum_covers_large_arrays_and_what_lies_between_them(tmp_path):
    model = Whole(tuple(Dense(np.arange(size)) for size in (2_500_000, 3, 200_000)), [])
    (tmp_path / "artefacts").mkdir()
    artefact = Artefacts(Files(tmp_path)).write("key", model)
    stored = (tmp_path / "artefacts/key.joblib").read_bytes()
    assert (artefact.sha256, artefact.size) == (hashlib.sha256(stored).hexdigest(), len(stored))


def test_a_field_that_an_older_file_lacks_takes_its_default():
    assert from_state(Whole, {"parts": [], "labels": []}) == Whole((), [], 5)


@pytest.mark.parametrize("value", [np.array([object()]), {1}, print])
def test_what_would_need_a_class_is_not_stored(value):
    with pytest.raises(TypeError):
        to_state(Dense(value))
