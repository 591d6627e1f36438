"""All that a kernel's translation can depend on, found without translating it.

Code reaches an object only by a name in its bytecode: a global's, a closure cell's, or a module attribute's.
"""

import opcode
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import CodeType, FunctionType, ModuleType
from typing import Any

from kirc.translate import foreign_types
from kirc.translate import types as t
from kirc.translate.callees import Callee, callee_of, is_dispatcher, library_name, names_outside
from kirc.translate.errors import Refusal
from kirc.translate.foreign_types import is_numpy

_PLAIN = frozenset([bool, int, float, complex, str, type(None), type(...)])
_KNOWN_PACKAGES = ("builtins", "kirc", "numba", "numpy")
_LOAD_GLOBAL = opcode.opmap["LOAD_GLOBAL"]
_FLAG_BITS = int(sys.version_info >= (3, 11))  # below the name's number, in that instruction's argument


class _Unknown(Exception):
    """No text says all that a kernel can see of this object. Enums and named tuples are such objects."""


@dataclass
class Reads:
    """What a translation really took from outside its functions."""

    objects: list[object] = field(default_factory=list)  # but for numbers
    names: set[tuple[str, str]] = field(default_factory=set)  # each file and name from outside
    is_repeatable: bool = True


class Inputs:
    """Translations of one `text` are the same, if it `covers` what one of them read."""

    def __init__(self, kernel: FunctionType, arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
        self._objects: list[Any] = []
        self._places: dict[int, int] = {}  # in `_objects`, by identity
        self._unknown: set[int] = set()
        self._functions: dict[int, int] = {}  # by identity, since equal ones each have their shared arrays
        self._modules: list[ModuleType] = []
        self._names: dict[str, None] = {}  # of all the functions, since one may pass a module to another
        self._outside: set[tuple[str, str]] = set()  # as in `Reads.names`
        self.text: str | None = None
        try:
            kinds = [foreign_types.of_argument(each, bool(options.get("weak_scalars"))) for each in arguments]
            parts = [_exactly(kinds), _exactly(dict(options)), self._function(kernel)]
        except (Refusal, _Unknown):  # the translator says what is wrong, if anything is
            return
        self.text = ascii(parts + self._all_that_is_reached())

    def covers(self, reads: Reads) -> bool:
        # The translator also types some code that CPython has dropped.
        if not reads.is_repeatable or not reads.names <= self._outside:
            return False
        return all(
            type(each) in _PLAIN
            or type(each) is tuple  # its members are among the objects
            or (id(each) in self._places and id(each) not in self._unknown)
            for each in reads.objects
        )

    def _all_that_is_reached(self) -> list[object]:
        described: list[object] = []
        while True:
            while len(described) < len(self._objects):
                described.append(self._describe(self._objects[len(described)]))
            scopes = map(vars, self._modules)
            attributes = [self._named(scope, self._names) for scope in scopes]
            if len(described) == len(self._objects):
                return [described, attributes]

    def _named(self, scope: Mapping[str, Any], names: Iterable[str]) -> dict[str, object]:
        return {name: self._refer_to(scope[name]) for name in names if name in scope}

    def _refer_to(self, thing: Any) -> object:
        if type(thing) in _PLAIN:
            # Python refuses to write a huge integer in decimal.
            return {hex(thing)} if type(thing) is int and thing.bit_length() > 64 else thing
        if type(thing) is tuple:
            return tuple(map(self._refer_to, thing))
        place = self._places.setdefault(id(thing), len(self._objects))
        if place == len(self._objects):
            self._objects.append(thing)
        return [place]

    def _describe(self, thing: Any) -> object:
        """An unknown object does no harm unless the translator meets it."""
        try:
            return self._content_of(thing)
        except (Refusal, _Unknown):
            self._unknown.add(id(thing))
            return None

    def _content_of(self, thing: Any) -> object:
        if type(thing) is ModuleType:
            self._modules.append(thing)
            return "module"
        if type(thing).__module__.partition(".")[0] not in _KNOWN_PACKAGES:
            raise _Unknown  # even to ask for its attributes may run the user's code
        if is_numpy(thing, "generic") or is_numpy(thing, "ndarray"):
            if thing.nbytes > foreign_types.MOST_CONSTANT_BYTES or type(thing).__module__ != "numpy":
                raise _Unknown
            return _exactly(foreign_types.of_argument(thing)), thing.shape, thing.tobytes().hex()
        if (element := foreign_types.element_for(thing)) is not None:
            spelling = thing if isinstance(thing, type) else type(thing)  # which `==` can tell apart
            return "type", _exactly(element), spelling.__module__, spelling.__name__
        if (name := library_name(thing)) is not None:
            return "library", name
        if not (is_dispatcher(thing) or isinstance(thing, FunctionType)):
            raise _Unknown
        callees = [callee_of(thing, is_caller_fast) for is_caller_fast in (False, True)]
        return list(map(_declaration, callees)), self._function(callees[0].function)

    def _function(self, function: FunctionType) -> object:
        names = list(function.__code__.co_freevars)
        code = self._code(function.__code__, names)
        self._outside.update((function.__code__.co_filename, name) for name in names)
        return (
            self._functions.setdefault(id(function), len(self._functions)),
            function.__name__,
            str(function.__module__),
            code,
            self._named(names_outside(function), dict.fromkeys(names)),
            self._refer_to(function.__defaults__),
            self._named(function.__kwdefaults__ or {}, function.__kwdefaults__ or ()),
        )

    def _code(self, code: CodeType, outside: list[str]) -> object:
        """Adds the globals that it loads to `outside`."""
        self._names.update(dict.fromkeys(code.co_names))
        outside += _globals_in(code)
        return (
            (code.co_filename, code.co_firstlineno, code.co_linetable.hex()),
            (code.co_flags, code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount),
            (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
            code.co_code.hex(),
            [self._code(each, outside) if type(each) is CodeType else each for each in code.co_consts],
        )


def _globals_in(code: CodeType) -> Iterable[str]:
    """Leaves out the names of attributes, or any global `x` would count for `threadIdx.x`."""
    if len(code.co_names) << _FLAG_BITS > 256:  # an argument may then take several instructions
        return code.co_names
    words = code.co_code
    loads = (word for kind, word in zip(words[::2], words[1::2], strict=True) if kind == _LOAD_GLOBAL)
    return [code.co_names[word >> _FLAG_BITS] for word in loads]


def _declaration(callee: Callee) -> object:
    signatures = [
        [None if kind is None else foreign_types.of_numba(kind) for kind in (each.return_type, *each.args)]
        for each in callee.signatures
    ]
    return _exactly([dict(callee.options), signatures])


def _exactly(thing: Any) -> object:
    """For types and options. A type's `repr` leaves out such things as a record's offsets."""
    if type(thing) in _PLAIN:
        return thing
    if type(thing) in (tuple, list):
        return type(thing)(map(_exactly, thing))
    if type(thing) is dict:
        return {name: _exactly(each) for name, each in thing.items()}
    if thing is t.NONE:
        return "none"
    if isinstance(thing, t.Type | t.Field):
        return type(thing).__name__, *map(_exactly, vars(thing).values())
    raise _Unknown
