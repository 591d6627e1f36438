"""Why a function is not translated."""

import ast
import linecache
from dataclasses import dataclass

from kirc.errors import Diagnostic, InputError


class TranslationError(InputError):
    """The function is wrong, or uses something that kirc's Python front end does not know."""

    def __init__(self, message: str, diagnostics: tuple[Diagnostic, ...] = (), reason: str = "") -> None:
        super().__init__(message, diagnostics)
        self.reason = reason  # a short phrase, the same for all refusals of one kind


@dataclass(frozen=True)
class Place:
    file: str
    node: ast.AST

    def diagnostic(self, severity: str, message: str) -> Diagnostic:
        number: int = getattr(self.node, "lineno", 1)
        line = linecache.getline(self.file, number).rstrip()

        def characters(offset: int) -> int:  # the syntax tree counts bytes of UTF-8
            return len(line.encode()[:offset].decode(errors="ignore"))

        start = characters(getattr(self.node, "col_offset", 0))
        is_one_line = getattr(self.node, "end_lineno", None) == number
        end = characters(getattr(self.node, "end_col_offset", 0)) if is_one_line else len(line)
        text = f"{self.file}:{number}:{start + 1}: {severity}: {message}\n"
        if line and severity == "error":
            indent = "".join(c if c == "\t" else " " for c in line[:start])
            text += f"{line}\n{indent}^{'~' * (end - start - 1)}\n"
        return Diagnostic(severity, message, self.file, number, start + 1, text)


class Refusal(Exception):
    """Gathers its places on the way out: where it arose, then each call that led there."""

    def __init__(self, reason: str, message: str, places: tuple[Place, ...] = ()) -> None:
        super().__init__(message)
        self.reason = reason
        self.places = places

    def called_from(self, place: Place) -> "Refusal":
        return Refusal(self.reason, str(self), (*self.places, place))

    def as_error(self) -> TranslationError:
        if not self.places:
            return TranslationError(str(self), (), self.reason)
        first, *calls = self.places
        shown = calls if len(calls) <= 3 else [*calls[:2], calls[-1]]
        diagnostics = (
            first.diagnostic("error", str(self)),
            *(call.diagnostic("note", "called from here") for call in shown),
        )
        return TranslationError("".join(d.text for d in diagnostics).rstrip(), diagnostics, self.reason)


class Undecided(Refusal):
    """A type is not known yet. A later pass over the function may find it."""

    def __init__(self, what: str) -> None:
        super().__init__("a typing error", f"the type of {what} cannot be worked out")


def unsupported(what: str, advice: str = "") -> Refusal:
    return Refusal(what, f"kirc does not translate {what}{'; ' if advice else ''}{advice}")


def wrong(message: str) -> Refusal:
    return Refusal("a typing error", message)
