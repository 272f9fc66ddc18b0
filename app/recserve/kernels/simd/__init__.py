"""All code that emits LLVM instructions or uses numba's private API, so that an upgrade of numba breaks nothing else.

Apart from `targets`, these modules define functions that only a kernel can call. They do not check bounds.
"""
