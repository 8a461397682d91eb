"""Inner loops are compiled by Numba on first use, kept on disk, and run without the interpreter's lock.

Sums may not be reordered. A loop takes its vector or its scalar form by where its arrays lie, and runs must repeat.
"""

import numba

compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "arcp", "nsz"})
