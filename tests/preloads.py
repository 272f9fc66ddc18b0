"""Small C libraries for LD_PRELOAD, which change what a server finds on its machine."""

import shutil
import subprocess

from tests.servers import needs


def compiled(source, folder):
    """The library's path."""
    needs(shutil.which("cc"), "a C compiler")
    library = folder / "preload.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"], input=source, text=True, check=True)
    return str(library)
