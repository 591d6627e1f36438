"""What `#line` does to all that names a place."""

import pytest
from harness import kirc

MODEL = "def k(x, n):\n    t = scratch(8)\n    x[n] = t[n]\n"
GENERATED = """#line 1 "model.py"
kernel k(x: f32[::1], n: i64) {
  local t: f32[8] = 0
  t[n] = x[0]
  #line 3
  x[n] = t[n - 1]
}
"""
RUN = ["run", "k.kir", "--check", "--grid", "1", "--block", "1", "x=zeros:2", "n=2"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "k.kir").write_text(GENERATED)
    return tmp_path


def test_a_finding_quotes_the_file_as_it_is_now(folder):
    first, second = kirc(*RUN, cwd=folder).stderr.splitlines()
    assert first.startswith("model.py:3: error: index 2 is out of bounds")
    assert second == "    3 |     x[n] = t[n]"
    (folder / "model.py").write_text(MODEL.replace("t[n]\n", "t[n]  # edited\n"))
    assert kirc(*RUN, cwd=folder).stderr.endswith("t[n]  # edited\n")
    for text in ("too short\n", None):
        (folder / "model.py").write_text(text) if text else (folder / "model.py").unlink()
        assert kirc(*RUN, cwd=folder).stderr.splitlines() == [first]


def test_a_remark_quotes_it(folder):
    first, second = kirc("k.kir", "--remarks", cwd=folder).stderr.splitlines()
    assert first.startswith("model.py:2: remark: this local array stays in memory")
    assert second == "    2 |     t = scratch(8)"


def test_line_information_names_it(folder):
    lines = [line.split() for line in kirc("k.kir", "--lineinfo", cwd=folder).stdout.splitlines()]
    files = {words[1]: words[2] for words in lines if words[:1] == [".file"]}
    places = {(files[words[1]], int(words[2])) for words in lines if words[:1] == [".loc"]}
    assert {file for file, _ in places} == {'"model.py"'}
    assert max(line for _, line in places) in (3, 4)  # 4 is the closing brace


def test_a_line_alone_is_a_comment_until_a_file_is_named(folder):
    (folder / "k.kir").write_text(GENERATED.replace('#line 1 "model.py"', "#"))
    assert kirc(*RUN, cwd=folder).stderr.startswith("k.kir:6:3: error")
