"""Programs that numba-cuda's own tests gave to libNVVM compile and assemble.

They are not part of the project. `KIRC_NUMBA_IR_STEP=1` tries all of them rather than a sample.
"""

import functools
import json
import lzma
import os

import pytest
from common import ROOT
from harness import needs

import kirc
from kirc.numba.backend import nvvm_flags

PROGRAMS = ROOT.parent / "shared/numba-ir/programs.jsonl.xz"


@functools.cache
def sample():
    """Evenly spread, and the first with each set of options."""
    with lzma.open(PROGRAMS, "rt") as lines:
        programs = [json.loads(line) for line in lines]
    firsts = {str(program["options"]): program for program in reversed(programs)}
    return [*programs[:: int(os.environ.get("KIRC_NUMBA_IR_STEP", "25"))], *firsts.values()]


@pytest.mark.skipif(not PROGRAMS.exists(), reason="needs ../shared/numba-ir")
@pytest.mark.parametrize("backend", ["nvptx", "nvvm"])
def test_programs_compile_and_assemble(backend):
    needs("libdevice", "ptxas", *["libNVVM"] * (backend == "nvvm"))
    assert len(sample()) > 100
    faults = []
    for program in sample():
        sources = [kirc.Source(f"{at}.ll", text) for at, text in enumerate(program["modules"])]
        try:
            compiled = kirc.emit(
                sources, "cubin", nvvm_options=nvvm_flags(program["options"]), backend=backend
            )
            faults += [(program["test"], str(warning)) for warning in compiled.diagnostics]
        except kirc.Error as error:
            faults.append((program["test"], str(error)))
    assert not faults
