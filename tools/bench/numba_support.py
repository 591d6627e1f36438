"""Import this before numba.cuda."""

from kirc.numba.patches import Patches
from kirc.numba.support import prepare_numba

prepare_numba()


def pretend_device(capability: tuple[int, int]) -> None:
    """Lets Numba compile calls of device functions without a GPU."""
    from kirc.numba.without_gpu import pretend_gpu

    pretend_gpu(Patches(), capability)
