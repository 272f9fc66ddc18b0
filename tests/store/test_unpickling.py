"""A model file whose checksum is right, as in a backup that was altered throughout, still runs no code."""

import joblib
import numpy as np
import pytest

from recserve.errors import Damaged
from recserve.store.files.artefacts import FOLDER, Artefacts, file_name
from recserve.store.files.folder import Files
from tests.faults.test_damage import Trap


@pytest.fixture(params=[False, True], ids=["read", "mapped"])
def load(request, tmp_path):
    def written_and_loaded(model):
        (tmp_path / FOLDER).mkdir()
        joblib.dump({"format": 1, "model": model}, tmp_path / file_name("key"))
        return Artefacts(Files(tmp_path), mapped=request.param).seal("key", dict[str, object])[1]

    return written_and_loaded


@pytest.mark.parametrize("wrap", [lambda trap: trap, lambda trap: np.array([trap])], ids=["bare", "in an array"])
def test_a_call_is_refused(load, tmp_path, wrap):
    with pytest.raises(Damaged):
        load({"weights": wrap(Trap(tmp_path / "sprung"))})
    assert not (tmp_path / "sprung").exists()


def test_arrays_and_plain_values_load(load):
    model = {
        "large": np.arange(300_000.0).reshape(3, -1).T,
        "words": np.array(["a", "bc"]),
        np.str_("key"): [b"x", None],
    }
    np.testing.assert_equal(load(model), model)
