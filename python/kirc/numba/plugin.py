"""`pytest -p kirc.numba` runs a test suite with kirc as Numba's backend."""

import dataclasses
from typing import Any

import pytest

import kirc.numba
from kirc.numba import Stats
from kirc.numba.choice import FRONT_ENDS
from kirc.numba.support import enable_in_children

FROM_WORKERS = pytest.StashKey[Stats]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--kirc-strict", action="store_true", help="fail a kernel that kirc would hand back to Numba"
    )
    parser.addoption("--kirc-front-end", choices=FRONT_ENDS, help="whose front end reads the kernels' Python")


def pytest_sessionstart(session: pytest.Session) -> None:
    """After the first conftest.py files, which may set Numba's environment variables."""
    strict, front_end = map(session.config.getoption, ("kirc_strict", "kirc_front_end"))
    kirc.numba.enable(strict=strict, front_end=front_end)
    enable_in_children(strict, front_end)


def pytest_sessionfinish(session: pytest.Session) -> None:
    if (output := getattr(session.config, "workeroutput", None)) is not None:
        output["kirc"] = dataclasses.asdict(kirc.numba.stats())


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    """Under pytest-xdist."""
    stats = Stats(**getattr(node, "workeroutput", {}).get("kirc", {}))
    node.config.stash[FROM_WORKERS] = node.config.stash.get(FROM_WORKERS, Stats()) + stats


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    terminalreporter.write_line(str(kirc.numba.stats() + config.stash.get(FROM_WORKERS, Stats())))


def pytest_unconfigure() -> None:
    kirc.numba.disable()
