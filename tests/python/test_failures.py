"""A fault, a lack of memory, too large a launch and a failed write: each says what to do and loses nothing.

A fault ends a CUDA context, so every case has a process of its own.
"""

import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from common import BIN, ROOT
from harness import kirc, needs

# The fake driver runs no code, and knows the first by its name.
KERNELS = """kernel illegal_address(x: i32[::1]) { x[1 << 40] = 1 }
kernel nothing(x: i32[::1]) {}
"""
FAKE_DRIVER = BIN.parent / "fake_driver"

# Each host prints the three errors, and between them an array that the first two must leave alone.
C_HOST = r"""
#include <kirc/kirc.h>
#include <stdio.h>
#include <string.h>

static void say(kirc_error* error) { fputs(kirc_error_text(error), stdout); }

int main(int count, char** words) {
  kirc_device* device;
  kirc_module* module;
  kirc_kernel *nothing, *wild;
  kirc_buffer *x, *huge;
  const kirc_source source = {"k.kir", words[2]};
  int32_t values[2] = {7, 8};
  const int64_t size = 2;
  say(strcmp(words[1], "cpu") ? kirc_open_cuda_device(0, &device) : kirc_open_cpu_device(0, 0, &device));
  say(kirc_load(device, &source, 1, NULL, &module));
  say(kirc_module_kernel(module, "nothing", &nothing));
  say(kirc_module_kernel(module, "illegal_address", &wild));
  say(kirc_allocate(device, sizeof values, &x));
  say(kirc_buffer_write(x, values, sizeof values));
  const kirc_argument argument = kirc_array(KIRC_I32, kirc_buffer_data(x), 1, &size);
  const kirc_launch_shape one = {{1}, {1}}, wide = {{1}, {64, 64}};
  say(kirc_allocate(device, (size_t)1 << 50, &huge));
  say(kirc_launch(nothing, &wide, &argument, 1));
  say(kirc_launch(nothing, &one, &argument, 1));
  memset(values, 0, sizeof values);
  say(kirc_buffer_read(x, values, sizeof values));
  printf("kept %d %d\n", values[0], values[1]);
  say(kirc_launch(wild, &one, &argument, 1));
  say(kirc_device_synchronize(device));
  return 0;
}
"""
CPP_HOST = r"""
#include <cstdio>
#include <kirc/kirc.hpp>

void say(const auto& outcome) { std::fputs(outcome ? "" : outcome.error().text().c_str(), stdout); }

int main(int, char** words) {
  const bool on_cpu = words[1] == std::string("cpu");
  const auto device = on_cpu ? kirc::open_cpu_device() : kirc::open_cuda_device().or_throw();
  const auto module = device->load(words[2]).or_throw();
  const auto x = kirc::Array<int32_t>::upload(*device, std::vector{7, 8}).or_throw();
  say(kirc::Array<char>::zeros(*device, {1L << 50}));
  say(module->launch("nothing", {.block = {64, 64}}, x));
  say(module->launch("nothing", {}, x));
  const auto values = x.download().or_throw();
  std::printf("kept %d %d\n", values[0], values[1]);
  say(module->launch("illegal_address", {}, x));
  say(device->synchronize());
}
"""
PYTHON_HOST = """
import sys
import kirc
import numpy as np

def say(work):
    try:
        work()
    except kirc.Error as error:
        print(error)

module = kirc.compile(sys.argv[2], device=sys.argv[1])
x, on_host = module.device.array([7, 8], "i4"), np.array([7, 8], "i4")
say(lambda: module.device.zeros(1 << 50, "u1"))
say(lambda: module.nothing[1, (64, 64)](x))
module.nothing[1, 1](x)
print("kept", *x.numpy())
say(lambda: module.illegal_address[1, 1](on_host))
assert on_host.tolist() == [7, 8]
"""
NO_MEMORY = r"cannot allocate 1125899906842624 bytes.*out of memory.*\n.*free some, or work in pieces\n"
TOO_WIDE = r"the block has 4096 threads, and 'nothing' takes at most 1024\n"
FAULT = {
    "cpu": r"out of bounds.* of 'x'.*\n(.*\n)*.*--check gives the index",
    "cuda": r"illegal memory access.*\n.*--bounds-check.*\n.*refuses all work until the process ends\n$",
}


@pytest.fixture(params=["cpu", "fake_gpu", "gpu"])
def device(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> str:
    if request.param == "gpu":
        needs("GPU")
    if request.param == "fake_gpu":
        if not FAKE_DRIVER.exists():
            pytest.skip("needs: the fake driver")
        monkeypatch.setenv("LD_LIBRARY_PATH", str(FAKE_DRIVER))
    return "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(scope="module", params=["c", "cpp", "python"])
def host(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> list[str | Path]:
    if request.param == "python":
        return [sys.executable, "-c", PYTHON_HOST]
    program, library = tmp_path_factory.mktemp("host") / "host", BIN.parent / "lib"
    compiler = ["cc", "-xc"] if request.param == "c" else ["c++", "-std=c++20", "-xc++"]
    flags = [f"-I{ROOT / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}", "-lkirc", "-o", program]
    source = C_HOST if request.param == "c" else CPP_HOST
    subprocess.run([*compiler, "-", *flags], input=source, text=True, check=True)
    return [program]


def test_a_host_is_told_what_to_do_and_goes_on(host: list[str | Path], device: str) -> None:
    printed = subprocess.check_output([*host, device, KERNELS], text=True)
    assert re.search(f"{NO_MEMORY}.*{TOO_WIDE}kept 7 8\n.*{FAULT[device]}", printed), printed


def test_a_failed_run_leaves_its_files_as_they_were(device: str, tmp_path: Path) -> None:
    saved = tmp_path / "x.npy"
    np.save(saved, np.array([7, 8], "i4"))
    for words, message in [
        (["--kernel=nothing", "--block=1", f"x=zeros:{1 << 48}"], NO_MEMORY),
        (["--kernel=nothing", "--block=64,64", "x=zeros:1"], TOO_WIDE),
        (["--kernel=illegal_address", "--block=1", "x=zeros:1"], FAULT[device]),
    ]:
        done = kirc("run", "-", "--device", device, "--grid=1", f"--save=x={saved}", *words, input=KERNELS)
        assert done.returncode == 1 and re.search(message, done.stderr), done.stderr
        assert np.load(saved).tolist() == [7, 8]


def test_after_a_fault_every_call_says_why(device: str) -> None:
    program = f"""import kirc
module = kirc.compile({KERNELS!r}, device={device!r})
try:
    module.illegal_address[1, 1](module.device.zeros(1, "i4"))
    module.device.synchronize()
except kirc.DeviceError:
    print(module.device.zeros(1, "i4").numpy())"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[0]\n" if device == "cpu" else re.search(FAULT[device], done.stderr), done.stderr


RUN = ["run", "-", "--device=cpu", "--grid=1", "--block=1", "x=[0]", "y=[0]"]
WRITER = 'kernel k(x: i32[::1], y: i32[::1]) { x[0], y[0] = 1, 2; print("ran") }'


def test_a_result_that_cannot_be_saved_is_kept(tmp_path: Path) -> None:
    (tmp_path / "x.npy").symlink_to("/dev/full")
    words = [*RUN, "--save=x=x.npy", "--save=y=y.npy"]
    done = kirc(*words, input=WRITER, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)})
    spare = re.search(r"No space left.*\n.*free some space.*\n.*the result is in '(.*)' instead", done.stderr)
    assert done.returncode == 1 and spare, done.stderr
    assert (np.load(spare[1]).tolist(), np.load(tmp_path / "y.npy").tolist()) == ([1], [2])


def test_a_full_standard_output_is_an_error_and_the_results_are_saved(tmp_path: Path) -> None:
    with open("/dev/full", "w") as full:
        command = [BIN / "kirc", *RUN, f"--save=y={tmp_path / 'y.npy'}"]
        done = subprocess.run(command, input=WRITER, text=True, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, "cannot write what the kernel printed" in done.stderr) == (1, True)
    assert np.load(tmp_path / "y.npy").tolist() == [2]


@pytest.mark.parametrize(
    ("file", "remedy"), [("missing/x.npy", "make its folder first"), ("folder.npy", "name a file inside it")]
)
def test_a_hopeless_file_is_refused_before_the_run(file: str, remedy: str, tmp_path: Path) -> None:
    (tmp_path / "folder.npy").mkdir()
    done = kirc(*RUN, f"--save=x={file}", input=WRITER, cwd=tmp_path)
    assert (done.returncode, done.stdout, remedy in done.stderr) == (1, "", True)


def test_a_limit_on_file_size_is_an_error_and_not_a_signal(tmp_path: Path) -> None:
    (tmp_path / "k.ptx").write_text("earlier")
    done = kirc(
        "-",
        "-o",
        tmp_path / "k.ptx",
        input=KERNELS,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert (done.returncode, "ulimit -f" in done.stderr) == (1, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
