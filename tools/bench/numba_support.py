"""Import this before numba.cuda."""

from types import SimpleNamespace

import numpy as np

# numba-cuda 0.30.4 needs a name that NumPy 2.5 dropped.
if not hasattr(np, "row_stack"):
    vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)


def pretend_device(capability: tuple[int, int]) -> None:
    """Lets Numba compile calls of device functions without a GPU."""
    from numba.cuda import dispatcher

    dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=capability)
