"""`kirc lsp`, as an editor uses it. The client is that of pygls."""

import asyncio
import subprocess
from pathlib import Path

import pytest
from common import BIN
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.client import LanguageClient
from pygls.uris import to_fs_path

SHAPES = """record Ball { centre: f32x3, radius: f32 }

# Twice the radius.
fn width(ball: Ball) -> f32 { return 2 * ball.radius }
"""
MAIN = """import "shapes.kir"
import "std/block.kir"

fn larger[T](a: T, b: T) -> T {
  let most = if a > b { a } else { b }
  return most
}

kernel measure(balls: Ball[::1], out: f32[::1]) {
  let size = width(balls[grid.x])
  if size > 1 {
    let size = i32(size)
    print("😀é", size, balls[0].radius)  # size
  }
  out[0] = block_sum(larger(sqrt(size), Ball(radius=1, centre=0).centre.x))
}
"""


def position(text, marked):
    """Of the `|` in `marked`, which without it is a part of the text."""
    before = text[: text.index(marked.replace("|", "")) + marked.index("|")].split("\n")
    return types.Position(len(before) - 1, len(before[-1].encode("utf-16-le")) // 2)


class Editor:
    def __init__(self, folder, *options):
        self.folder, self.texts, self.reports = folder, {}, {}
        self.loop = asyncio.new_event_loop()
        self.client = LanguageClient("test", "1")
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda report: self.reports.update({report.uri: report.diagnostics})
        )
        self.wait(lambda: self.client.start_io(str(BIN / "kirc"), "lsp", *options))
        self.wait(lambda: self.client.initialize_async(types.InitializeParams(types.ClientCapabilities())))
        self.tell(self.client.initialized, types.InitializedParams())

    def wait(self, ask):
        async def answer():
            return await asyncio.wait_for(ask(), 60)

        return self.loop.run_until_complete(answer())

    def tell(self, send, message):
        self.wait(lambda: asyncio.sleep(0, send(message)))

    def leave(self):
        self.wait(lambda: self.client.shutdown_async(None))
        self.tell(self.client.exit, None)
        self.wait(self.client.stop)
        self.loop.close()

    def uri(self, name):
        return name if ":" in name else (self.folder / name).as_uri()

    def document(self, name):
        return types.TextDocumentIdentifier(self.uri(name))

    def open(self, name, text):
        self.texts[name] = text
        item = types.TextDocumentItem(self.uri(name), "kir", 1, text)
        self.tell(self.client.text_document_did_open, types.DidOpenTextDocumentParams(item))

    def replace(self, name, old, new):
        text = self.texts[name]
        self.texts[name] = text.replace(old, new, 1)
        where = types.Range(position(text, "|" + old), position(text, old + "|"))
        change = types.DidChangeTextDocumentParams(
            types.VersionedTextDocumentIdentifier(2, self.uri(name)),
            [types.TextDocumentContentChangePartial(where, new)],
        )
        self.tell(self.client.text_document_did_change, change)

    def ask(self, method, params, name, marked):
        return self.wait(lambda: method(params(self.document(name), position(self.texts[name], marked))))

    def hover(self, marked, name="main.kir"):
        answer = self.ask(self.client.text_document_hover_async, types.HoverParams, name, marked)
        return answer and answer.contents.value

    def definition(self, marked, name="main.kir"):
        return self.ask(self.client.text_document_definition_async, types.DefinitionParams, name, marked)

    def complete(self, marked, name="main.kir"):
        items = self.ask(self.client.text_document_completion_async, types.CompletionParams, name, marked)
        return {item.label for item in items}

    def format(self, name):
        params = types.DocumentFormattingParams(self.document(name), types.FormattingOptions(2, True))
        return list(self.wait(lambda: self.client.text_document_formatting_async(params)))

    def diagnostics(self, name="main.kir"):
        self.format(name)  # its answer comes after the reports on all earlier changes
        return list(self.reports[self.uri(name)])


@pytest.fixture
def editor(tmp_path):
    folder = tmp_path / "a földer"
    folder.mkdir()
    (folder / "shapes.kir").write_text(SHAPES)
    editor = Editor(folder)
    editor.open("main.kir", MAIN)
    yield editor
    editor.leave()


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_diagnostics_follow_each_edit_in_utf16(editor, ending):
    editor.open("main.kir", MAIN.replace("\n", ending))
    assert editor.diagnostics() == []
    editor.replace("main.kir", "size, balls", "sise, balls")
    (found,) = editor.diagnostics()
    assert found.severity == types.DiagnosticSeverity.Error and "did you mean 'size'" in found.message
    assert found.range == types.Range(types.Position(12, 17), types.Position(12, 21))
    editor.replace("main.kir", "sise", "size")
    assert editor.diagnostics() == []


def test_an_unsaved_import_is_read_from_the_editor(editor):
    editor.open("shapes.kir", SHAPES)
    editor.replace("shapes.kir", "2 * ball", "two * ball")
    (found,) = editor.diagnostics()
    assert "shapes.kir:4: unknown name 'two'" in found.message and found.range.start.line == 0
    assert found.related_information[0].location.uri == editor.uri("shapes.kir")
    assert editor.diagnostics("shapes.kir")[0].range.start == position(SHAPES, "|2 * ball")
    closing = types.DidCloseTextDocumentParams(editor.document("shapes.kir"))
    editor.tell(editor.client.text_document_did_close, closing)
    assert editor.diagnostics() == [] and not editor.reports[editor.uri("shapes.kir")]


def test_a_buffer_without_a_file_gets_warnings(editor):
    editor.open("untitled:one", "#pragma once\nkernel k() {}\n")
    assert [found.severity for found in editor.diagnostics("untitled:one")] == [
        types.DiagnosticSeverity.Warning
    ]


def test_hover(editor):
    for marked, expected in {
        'é", si|ze': "let size: i32",
        "i32(|size": "let size: f32",
        "wid|th(": "fn width(ball: Ball) -> f32\n```\nTwice the radius.",
        "[0].rad|ius": "radius: f32",
        "sq|rt": "The square root.",
        "return mo|st": "let most: f32",
        "grid.|x": "grid.x: i64",
        "out: |f32": "4 bytes",
    }.items():
        assert expected in editor.hover(marked), marked
    assert editor.hover("# si|ze") is None and editor.hover("ker|nel") is None


def test_definition(editor):
    for marked, name, text, target in [
        ('é", si|ze', "main.kir", MAIN, "let |size = i32"),
        ("sqrt(|size", "main.kir", MAIN, "let |size = width"),
        ("-> |T", "main.kir", MAIN, "larger[|T]"),
        ("width(|balls", "main.kir", MAIN, "measure(|balls"),
        ("wid|th(", "shapes.kir", SHAPES, "fn |width"),
        ("balls: |Ball", "shapes.kir", SHAPES, "record |Ball"),
        ("[0].rad|ius", "shapes.kir", SHAPES, "|radius: f32"),
        ("1, cen|tre=", "shapes.kir", SHAPES, "|centre"),
        ('"sha|pes', "shapes.kir", SHAPES, "|record"),
    ]:
        found = editor.definition(marked)
        assert (found.uri, found.range.start) == (editor.uri(name), position(text, target)), marked
    assert editor.definition("sq|rt") is None


def test_definition_in_the_standard_library(editor):
    found = editor.definition("block_|sum")
    line = Path(to_fs_path(found.uri)).read_text().splitlines()[found.range.start.line]
    assert line.startswith("fn block_sum")


def test_completion(editor):
    names = editor.complete("  |out[0]")
    assert {"size", "balls", "width", "Ball", "block_sum", "sqrt", "f32", "while"} <= names
    assert "most" not in names and not any(name.startswith("_") for name in names)
    editor.replace("main.kir", "= width(balls[grid.x])", "= balls[grid.x].")
    assert editor.complete("[grid.x].|") == {"centre", "radius"}
    assert editor.complete("[grid.|x]") == {"x", "y", "z"}
    editor.replace("main.kir", "= balls[grid.x].", "= balls.")
    assert {"shape", "radius"} <= editor.complete("= balls.|")
    assert editor.complete("# si|ze") == set()


def test_formatting(editor):
    text = 'kernel  k( ){print( "😀" )}'
    editor.open("rough.kir", text)
    (edit,) = editor.format("rough.kir")
    assert edit.new_text == 'kernel k() { print("😀") }\n'
    assert edit.range == types.Range(types.Position(0, 0), position(text, "}|"))
    editor.replace("rough.kir", "}", "")
    assert editor.format("rough.kir") == [] and editor.format("main.kir") == []


def test_every_prefix_of_a_file_can_be_asked_about(editor):
    for end in range(1, len(MAIN), 23):
        editor.open("main.kir", MAIN[:end])
        editor.hover(MAIN[:end] + "|")
        editor.complete(MAIN[:end] + "|")
    assert editor.diagnostics() != []


def test_a_file_that_is_not_open_is_an_error(editor):
    with pytest.raises(JsonRpcException, match="is not open"):
        editor.format("other.kir")


def test_options(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/shapes.kir").write_text(SHAPES)
    editor = Editor(tmp_path, "-I", str(tmp_path / "lib"), "--arch", "sm_75")
    editor.open("main.kir", 'import "shapes.kir"\nkernel k(b: Ball, x: bf16[:]) { x[0] = 1 }')
    assert ["needs sm_80" in found.message for found in editor.diagnostics()] == [True]
    editor.leave()


def test_the_end_of_the_input_is_a_failure():
    result = subprocess.run([BIN / "kirc", "lsp"], input=b"", capture_output=True)
    assert result.returncode == 1 and b"shut down" in result.stderr
