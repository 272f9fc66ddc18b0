"""A kernel's cache folder changes when any compiled code that it may call does."""

import pytest

from recserve.kernels import jit

JIT = "from recserve.kernels.jit import kernel\n"
MODULES = {
    "outer": JIT + "from recserve.part import (\n    middle,\n)\nfrom recserve.part.plain import LIMIT\n",
    "middle": JIT + "from recserve.part.inner import add\n",
    "inner": "from numba.extending import intrinsic\n",
    "plain": "LIMIT = 1\n",
    "unrelated": JIT,
}


@pytest.mark.parametrize("edited", MODULES)
def test_only_edits_of_imported_kernels_change_the_fingerprint(monkeypatch, tmp_path, edited):
    def fingerprint(root, sources):
        folder = root / "recserve" / "part"
        folder.mkdir(parents=True)
        for name, source in sources.items():
            (folder / f"{name}.py").write_text(source)
        monkeypatch.setattr(jit, "_IMPORT_ROOT", root)
        return jit._fingerprint(folder / "outer.py")

    before = fingerprint(tmp_path / "before", MODULES)
    after = fingerprint(tmp_path / "after", MODULES | {edited: MODULES[edited] + "STEP = 2\n"})
    assert (before != after) == (edited in ("outer", "middle", "inner"))
