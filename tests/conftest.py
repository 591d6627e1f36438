import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """The user's cache is left alone, and child processes find the package that is under test."""
    import kirc

    os.environ["KIRC_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("KIRC_CACHE_SIZE", None)
    folders = [str(Path(kirc.__file__).parents[1]), *os.environ.get("PYTHONPATH", "").split(":")]
    os.environ["PYTHONPATH"] = ":".join(filter(None, folders))


@pytest.fixture
def numbas_front_end(monkeypatch):
    """For the tests of imported code. Child processes follow."""
    monkeypatch.setenv("KIRC_NUMBA_FRONT_END", "numba")


@pytest.fixture(params=["numba", "auto"])
def each_front_end(request, monkeypatch):
    """With "auto", falling back is allowed for a refusal, but not for a fault of the translator."""
    import kirc.numba

    monkeypatch.setenv("KIRC_NUMBA_FRONT_END", request.param)
    faults = kirc.numba.stats().faults
    yield request.param
    assert kirc.numba.stats().faults == faults
