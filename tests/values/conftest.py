import pytest

pytest.register_assert_rewrite("harness")

from harness import FLAGS, Runner, needs  # noqa: E402


@pytest.fixture(params=FLAGS)
def run(request, tmp_path):
    return Runner(request.param, tmp_path)


@pytest.fixture(params=["nvptx", "nvvm"])
def run_on_gpu(request, tmp_path):
    needs("GPU")
    return Runner(request.param, tmp_path)


@pytest.fixture
def run_on_cpu(tmp_path):
    return Runner("cpu", tmp_path)
