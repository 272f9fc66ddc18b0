"""Check that every dependency has a floor, and is installed at it.

A resolver goes above a floor, and says nothing, if another package requires more. That floor would stay untested.
"""

import sys
from importlib.metadata import requires, version

from packaging.requirements import Requirement
from packaging.version import Version

faults = set()
for requirement in map(Requirement, requires("recserve")):
    floors = [Version(each.version) for each in requirement.specifier if each.operator == ">="]
    if floors != [Version(installed := version(requirement.name))]:
        faults.add(f"{requirement.name}{requirement.specifier}: the floor should be {installed}")
sys.exit("\n".join(sorted(faults)) or None)
