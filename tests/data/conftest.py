import pytest

from recserve.data.formats.reading import read_file
from recserve.data.table.json_rows import read_rows
from recserve.schemas.base import TableRequest
from recserve.settings import Limits


@pytest.fixture(scope="session", params=["spooled", "held"])
def read(tmp_path_factory, request):
    """Reads text or bytes as an upload, from a file or from memory, and a list as the rows of a JSON body."""
    path, is_held = tmp_path_factory.mktemp("uploads") / "upload", request.param == "held"

    def read(content, filename="data.csv", limits=None, **fields):
        request, limits = TableRequest(**fields), Limits(**limits or {})
        if isinstance(content, list):
            return read_rows(content, request, limits)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        try:
            return read_file(path.read_bytes() if is_held else path, filename, request, limits)
        finally:
            path.unlink()

    return read


@pytest.fixture(scope="session")
def cells():
    return lambda table: [list(row) for row in zip(*map(table.values, table.columns), strict=True)]
