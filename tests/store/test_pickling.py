"""A model file whose checksum is right, as in a backup that was altered throughout, still runs no code."""

import joblib
import numpy as np
import pytest

from recserve.errors import Damaged
from recserve.store.files import pickling
from recserve.store.files.artefacts import FOLDER, Artefacts, file_name
from recserve.store.files.folder import Files
from tests.faults.test_damage import Trap


def dump_in_format_1(model, file):
    joblib.dump({"format": 1, "model": model}, file)


@pytest.fixture(params=[dump_in_format_1, pickling.dump], ids=["format 1", "today's format"])
def dump(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["read", "mapped"])
def load(request, dump, tmp_path):
    def written_and_loaded(model):
        (tmp_path / FOLDER).mkdir()
        with (tmp_path / file_name("key")).open("wb") as file:
            dump(model, file)
        return Artefacts(Files(tmp_path), mapped=request.param).seal("key", dict[str, object])

    return written_and_loaded


@pytest.mark.parametrize("wrap", [lambda trap: trap, lambda trap: np.array([trap])], ids=["bare", "in an array"])
def test_a_call_is_refused(load, tmp_path, wrap):
    with pytest.raises(Damaged):
        load({"weights": wrap(Trap(tmp_path / "sprung"))})
    assert not (tmp_path / "sprung").exists()


def test_arrays_and_plain_values_load(load):
    model = {
        "large": np.arange(300_000.0).reshape(3, -1).T,
        "by column": np.arange(6, dtype=np.float32).reshape(2, 3).T,
        "strided": np.arange(9)[::2],
        "empty": np.empty((0, 3)),
        "words": np.array(["a", "bc"]),
        np.str_("key"): [b"x", None],
    }
    loaded = load(model)
    np.testing.assert_equal(loaded, model)
    for name in ("large", "by column", "strided", "empty"):
        array = loaded[name]
        assert (type(array), array.dtype, array.shape) == (np.ndarray, model[name].dtype, model[name].shape)
        assert array.flags.behaved
    assert loaded["by column"].flags.fnc
