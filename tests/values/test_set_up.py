"""What needs a process of its own: the environment, the driver and signals."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from common import BIN, ROOT, kir_path
from harness import has, kirc, needs

ENTRIES = [
    line.split(",")[1].strip()
    for line in (ROOT / "runtime/cuda/driver.h").read_text().splitlines()
    if line.startswith("  X(")
]


def with_driver(folder, init_code, version=13000, **variables):
    """An environment with a mock driver that has no GPU, whose cuInit gives `init_code`."""
    if shutil.which("cc") is None:
        pytest.skip("needs a C compiler")
    own = {
        "cuInit": f"() {{ return {init_code}; }}",
        "cuDriverGetVersion": f"(int* v) {{ *v = {version}; return 0; }}",
    }
    source = "\n".join(f"int {name}{own.get(name, '() { return 1; }')}" for name in ENTRIES)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libcuda.so.1"],
        input=source,
        text=True,
        check=True,
    )
    return os.environ | {"LD_LIBRARY_PATH": str(folder)} | variables


def doctor(environment):
    done = kirc("doctor", "--json", env=environment)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    return {finding["subject"]: finding for finding in report["findings"]}


def test_doctor_knows_a_stub_and_its_remedy_works(tmp_path):
    environment = with_driver(tmp_path, 34)
    driver = doctor(environment)["driver"]
    assert (driver["health"], "stub" in driver["summary"]) == ("broken", True)
    assert (
        subprocess.check_output(["sh", "-c", driver["remedy"] + '; echo "$LD_LIBRARY_PATH"'], env=environment)
        == b"\n"
    )


def test_doctor_knows_a_toolkit_that_is_too_new(tmp_path):
    needs("libNVVM")
    findings = doctor(with_driver(tmp_path, 100, version=12000))
    assert "PTX up to 8.0" in findings["driver"]["summary"]
    assert "too new for the driver" in findings["libNVVM"]["summary"]
    assert "nvidia-cuda-nvcc-cu12==12.0.*" in findings["libNVVM"]["remedy"]
    assert findings["backend nvptx"]["health"] == findings["CPU device"]["health"] == "ok"


def test_only_a_missing_gpu_makes_the_cpu_the_default(tmp_path):
    def default_under(init_code):
        program = [sys.executable, "-c", "import kirc; print(kirc.default_device().name)"]
        done = subprocess.run(program, env=with_driver(tmp_path, init_code), capture_output=True, text=True)
        return done.stdout + done.stderr

    assert default_under(100) == default_under(34) == "the CPU\n"
    assert "SetUpError: the CUDA driver does not start" in default_under(803)


def test_doctor_names_a_wrong_setting():
    libdevice = doctor(os.environ | {"NUMBAPRO_LIBDEVICE": "/nowhere"})["libdevice"]
    assert (libdevice["health"], libdevice["remedy"]) == ("broken", "unset NUMBAPRO_LIBDEVICE")


def test_only_a_libdevice_call_needs_a_toolkit():
    environment = os.environ | {"CUDA_HOME": "/nowhere"}
    assert kirc(kir_path("saxpy"), env=environment).returncode == 0
    done = kirc(kir_path("softmax"), env=environment)
    assert (done.returncode, "CUDA_HOME" in done.stderr, "pip install nvidia-nvvm" in done.stderr) == (
        1,
        True,
        True,
    )


def test_without_a_gpu_auto_takes_the_cpu_and_says_so():
    if has("GPU"):
        pytest.skip("needs a machine without a GPU")
    words, source = ["run", "-", "--grid", 1, "--block", 1], 'kernel k() { print("ran") }'
    done = kirc(*words, input=source)
    assert (done.returncode, done.stdout, "running on the CPU device" in done.stderr) == (0, "ran\n", True)
    done = kirc(*words, "--device", "cuda", input=source)
    assert (done.returncode, done.stdout, "CUDA driver" in done.stderr) == (1, "", True)


def test_ctrl_c_stops_an_endless_kernel(tmp_path):
    (tmp_path / "k.kir").write_text('kernel k() { print("started"); while true {} }')
    command = [BIN / "kirc", "run", tmp_path / "k.kir", "--device", "cpu", "--grid", "1", "--block", "1"]
    # A test run in the background would pass on an ignored SIGINT.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        assert process.stdout.readline() == b"started\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
