"""Making the installed numba-cuda usable."""

import functools
import importlib
import importlib.metadata
import os
import warnings
from pathlib import Path

import numpy as np

from kirc.errors import SetUpError

TESTED_VERSIONS = ("0.30.4",)


@functools.cache
def prepare_numba() -> None:
    try:
        version = importlib.metadata.version("numba-cuda")
    except importlib.metadata.PackageNotFoundError:
        raise SetUpError(
            f"kirc.numba needs numba-cuda; run: pip install 'numba-cuda[cu13]=={TESTED_VERSIONS[-1]}'"
        ) from None
    if version not in TESTED_VERSIONS:
        warnings.warn(
            f"kirc is tested with numba-cuda {', '.join(TESTED_VERSIONS)}, and this is {version}",
            stacklevel=3,
        )
    from numba.cuda.core import config

    if config.ENABLE_CUDASIM or hasattr(np, "row_stack"):
        return
    # One of its modules registers np.row_stack as it is imported, and NumPy 2.5 has dropped that name.
    vars(np)["row_stack"] = lambda tup: np.vstack(tup)
    try:
        importlib.import_module("numba.cuda.np.arrayobj")
    finally:
        del vars(np)["row_stack"]


def enable_in_children(strict: bool) -> None:
    """Python processes that this one starts, those of multiprocessing among them, will enable kirc too."""
    folder = str(Path(__file__).parent / "for_children")
    others = [
        other for other in os.environ.get("PYTHONPATH", "").split(os.pathsep) if other not in ("", folder)
    ]
    os.environ["PYTHONPATH"] = os.pathsep.join([folder, *others])
    os.environ["KIRC_NUMBA_STRICT"] = "1" if strict else "0"
