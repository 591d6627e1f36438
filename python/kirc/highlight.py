"""A Pygments lexer for KIR. Installing kirc registers it, under the name `kir`."""

from pygments.lexer import RegexLexer, bygroups, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

_NAME = r"[A-Za-z_]\w*"
# The words that open a declaration are ordinary names anywhere else.
_BEFORE_NAME = r"(?=[ \t]+(?!(?:in|and|or)\b)[A-Za-z_])"
_MODIFIERS = ("arithmetic", "export", "extern", "local", "restrict", "shared", "unaligned")
_CONTROL = ("assert", "break", "continue", "else", "for", "if", "in", "return", "while")
_INDICES = ("threadIdx", "blockIdx", "blockDim", "gridDim", "gridsize", "grid", "laneid", "warpsize")
_LANE = r"bool|[iu](?:8|16|32|64)|f(?:16|32|64)|bf16"


class KirLexer(RegexLexer):  # type: ignore[misc]
    name = "KIR"
    aliases = ("kir",)
    filenames = ("*.kir",)

    tokens = {  # noqa: RUF012, as Pygments declares it
        "root": [
            (r"\s+", Whitespace),
            (r'#line \d+( ".+")?[ \t]*$', Comment.Preproc),
            (r"#.*", Comment.Single),
            (r'"(?:[^"\\\n]|\\.)*"', String.Double),
            (r"'(?:[^'\\\n]|\\x[0-9a-fA-F]{2}|\\.)'", String.Char),
            (r"@\w+", Name.Decorator),
            (
                rf"(fn|kernel){_BEFORE_NAME}(\s+)(\w+)",
                bygroups(Keyword.Declaration, Whitespace, Name.Function),
            ),
            (
                rf"(record|type){_BEFORE_NAME}(\s+)(\w+)",
                bygroups(Keyword.Declaration, Whitespace, Name.Class),
            ),
            (words(("const", "fn", "let", "var"), suffix=r"\b"), Keyword.Declaration),
            (words(_MODIFIERS, suffix=_BEFORE_NAME), Keyword.Declaration),
            (r'import(?=[ \t]*")', Keyword.Namespace),
            (words(_CONTROL, suffix=r"\b"), Keyword),
            (r"static_assert\b(?![ \t]*[=.:,)\]])|asm(?=\()", Keyword),
            (r"(?:and|not|or)\b", Operator.Word),
            (r"(?:true|false)\b", Keyword.Constant),
            (rf"(?:(?:{_LANE})(?:x(?:2|3|4|8|16))?|c64|c128|matrix_(?:[ab]_b?f16|f32))\b", Keyword.Type),
            (words(_INDICES, suffix=r"\b"), Name.Builtin),
            (_NAME, Name),
            (r"0[xXoObB][0-9a-fA-F_]+", Number),
            (r"(?:\d[\d_]*(?:\.[\d_]*)?|\.\d[\d_]*)(?:[eE][-+]?\d[\d_]*)?[jJ]?", Number),
            (r"[-+*/%&|^~<>=!]+", Operator),
            (r"[()\[\]{},:;.]", Punctuation),
        ]
    }
