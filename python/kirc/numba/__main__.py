"""Runs a Python program with kirc as Numba's backend."""

import argparse
import runpy
import sys
from pathlib import Path

import kirc.numba
from kirc.numba.choice import FRONT_ENDS
from kirc.numba.support import enable_in_children


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m kirc.numba",
        description=__doc__,
        epilog="Example: python -m kirc.numba --stats train.py --epochs 3",
    )
    parser.add_argument(
        "--strict", action="store_true", help="fail on a kernel that kirc would hand back to Numba"
    )
    parser.add_argument("--front-end", choices=FRONT_ENDS, help="whose front end reads the kernels' Python")
    parser.add_argument("--stats", action="store_true", help="say at the end what kirc compiled")
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module's name")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the script, then its arguments")
    settings = parser.parse_args()
    if not settings.program:
        parser.error("name the script to run")
    program = settings.program[0]
    if not settings.is_module and not Path(program).exists():
        parser.error(f"there is no file {program!r}")
    try:
        kirc.numba.enable(strict=settings.strict, front_end=settings.front_end)
    except (kirc.InputError, kirc.SetUpError) as error:
        sys.exit(f"error: {error}")

    enable_in_children(settings.strict, settings.front_end)
    sys.argv = settings.program
    try:
        if settings.is_module:
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            sys.path[0] = str(Path(program).resolve().parent)  # as `python script.py` has it
            runpy.run_path(program, run_name="__main__")
    finally:
        if settings.stats:
            print(kirc.numba.stats(), file=sys.stderr)


if __name__ == "__main__":
    main()
