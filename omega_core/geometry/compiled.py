"""Inner loops are compiled by Numba on first use, kept on disk, and run without the interpreter's lock."""

import numba

compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "arcp", "nsz"})
