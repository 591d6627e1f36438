"""The manual's whole programs run, and its links lead somewhere."""

import re
import subprocess
import sys

import pytest
from common import BIN, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/python-kernels.md",
        "docs/numba.md",
        "docs/specialisation.md",
        "docs/standard-library.md",
    ],
)
def test_python_examples_run(page, tmp_path):
    assert examples(page, "python")
    for example in examples(page, "python"):
        (tmp_path / "example.py").write_text(example)
        subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("language", "compiler"), [("cpp", "c++ -xc++ -std=c++20"), ("c", "cc -xc -std=c99")]
)
def test_the_library_examples_run(language, compiler, tmp_path):
    (example,) = examples("docs/library.md", language)
    library = BIN.parent / "lib"
    flags = [
        f"-I{ROOT / 'include'}",
        f"-L{library}",
        "-l:libkirc.so.0",
        f"-Wl,-rpath,{library}",
    ]
    subprocess.run(
        [*compiler.split(), "-", *flags, "-o", tmp_path / "a"], input=example, text=True, check=True
    )
    subprocess.run([tmp_path / "a"], check=True)


def test_an_older_cpp_is_told_what_it_needs() -> None:
    command = ["c++", "-std=c++17", "-E", f"-I{ROOT / 'include'}", ROOT / "include/kirc/kirc.hpp"]
    assert "needs C++20" in subprocess.run(command, capture_output=True, text=True).stderr


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}

    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
