"""Runs a generated kernel through Numba's front end and through kirc's, on the CPU device."""

import contextlib
import functools
import linecache
import re
import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from checks import BLOCK, MATRIX_SHAPE, OUTPUTS, THREADS, Module
from harness import NAMES, edge_values
from numba import typeof
from numba.cuda import compiler, types
from programs import program_checks
from tables import table_checks

import kirc
from kirc.numba import halves, without_libnvvm
from kirc.numba.backend import modules_of
from kirc.numba.patches import Patches
from kirc.numba.without_gpu import CAPABILITY, pretend_gpu
from kirc.translate import TranslationError, translate_kernel

FILE = "<generated kernel>"


@dataclass
class Tally:
    kernels: int = 0
    compared: int = 0  # checks
    refused_kernels: int = 0  # those of which kirc refused a check that Numba took
    refusals: Counter = field(default_factory=Counter)  # checks, by reason
    invalid: int = 0  # checks that Numba refused
    python_answers: int = 0  # checks in which kirc gave Python's answer where Numba did not
    differences: list[str] = field(default_factory=list)


def checks_of(seed):
    return table_checks(seed // 4) if seed % 4 == 0 else program_checks(seed)


@contextlib.contextmanager
def numba_without_gpu():
    """`on_cpu` does not give Numba's types, and its line information would double the time."""
    with Patches() as patches:
        pretend_gpu(patches)
        without_libnvvm.install(patches)
        halves.install(patches)
        yield


@functools.lru_cache(1)
def load(text):
    linecache.cache[FILE] = (len(text), None, text.splitlines(keepends=True), FILE)
    scope = {"__name__": __name__}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SyntaxWarning)
        exec(compile(text, FILE, "exec"), scope)
    return scope["kernel"]


def random_values(rng, dtype, count):
    """A third each are edge values, small numbers, and any numbers."""
    if dtype.kind == "c":
        values = np.empty(count, dtype)
        values.real, values.imag = (random_values(rng, values.real.dtype, count) for _ in range(2))
        return values
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    if dtype.kind == "f":
        small = rng.integers(-12, 13, count) / rng.choice([1, 4], count)
        anything = rng.normal(size=count) * 10.0 ** rng.integers(-3, 5, count)
    else:
        small = rng.integers(-6 * (dtype.kind == "i"), 9, count)
        anything = rng.integers(-(2**63), 2**63, count) >> rng.integers(0, 60, count)
    with np.errstate(over="ignore"):
        edges = rng.choice(edge_values(NAMES[dtype]), count)
        return np.choose(rng.integers(3, size=count), [edges, small.astype(dtype), anything.astype(dtype)])


def arguments_for(module, seed):
    def values(name, count):
        found = random_values(np.random.default_rng([seed, *name.encode()]), np.dtype(name[2:]), count)
        if name.startswith("e_complex"):  # a large one would magnify the last bit of a logarithm
            return np.where(abs(found) > 20, 1j, found)
        return np.maximum(found, np.iinfo(found.dtype).min + 1) if name.startswith("e_int") else found

    arguments = [values(name, THREADS) for name in module.scalars]
    arguments += [values(name, np.prod(MATRIX_SHAPE)).reshape(MATRIX_SHAPE) for name in module.matrices]
    return arguments + [np.zeros((THREADS, len(module.columns[name]) + 1), OUTPUTS[name]) for name in OUTPUTS]


def launched(sources, entry, arguments, **options):
    """Returns the outputs."""
    arguments = [array.copy() for array in arguments]
    kirc.compile(sources, device=kirc.cpu(), fuse_multiply_add=False, **options)[entry][
        THREADS // BLOCK, BLOCK
    ](*arguments)
    return dict(zip(OUTPUTS, arguments[-len(OUTPUTS) :], strict=True))


def through_numba(module, arguments):
    """Returns the types of the variables, and a function that runs the kernel."""
    with numba_without_gpu():
        result = compiler.compile_cuda(
            load(module.text), types.void, tuple(map(typeof, arguments)), cc=CAPABILITY
        )
        entry = result.library.get_function(result.fndesc.llvm_func_name)
        compiler.kernel_fixup(entry, debug=False)
        sources = modules_of(result.library)
    found = {name: str(types.unliteral(kind)) for name, kind in result.type_annotation.typemap.items()}
    parameters = ", ".join(
        f"{name}: {NAMES[array.dtype]}[{':, ' * (array.ndim - 1)}::1]"
        for name, array in zip(module.parameters, arguments, strict=True)
    )
    signature = f"kernel {entry.name}({parameters}) {{}}"
    return found, lambda: launched(sources, entry.name, arguments, signatures=signature)


def through_kirc(module, arguments):
    with numba_without_gpu():  # loading compiles the device functions that have signatures
        kernel = load(module.text)
    translation = translate_kernel(kernel, arguments, {"fma": False})
    return translation.variable_types, lambda: launched(translation.text, translation.name, arguments)


def blamed(module, error, front_end, seed):
    """The checks that a front end refuses. Most errors name their line."""
    lines = re.findall(rf'{FILE}(?:", line |:| \()(\d+)', str(error))
    if checks := [check for line in lines if (check := module.check_at(int(line)))]:
        return checks[:1]

    def fails(check):
        alone = Module([check])
        try:
            front_end(alone, arguments_for(alone, seed))
        except type(error):
            return True
        return False

    if not module.checks:
        raise error
    return list(filter(fails, module.checks)) or module.checks


def without_refusals(module, front_end, refusal, seed):
    """Returns the module of what is left, the front end's result, and each dropped check with its error."""
    dropped = []
    while True:
        try:
            return module, front_end(module, arguments_for(module, seed)), dropped
        except refusal as error:
            refused = blamed(module, error, front_end, seed)
            dropped += [(check, error) for check in refused]
            module = Module([check for check in module.checks if check not in refused])


def agree(first, second, tolerance):
    """The same bits, but for those of NaN; or parts that are near, for the size of the whole."""
    parts = [(first.real, second.real), (first.imag, second.imag)]
    size = np.max([np.where(np.isfinite(part), abs(part), 0) for _, part in parts], axis=0)
    with np.errstate(all="ignore"):
        allowed = tolerance * size + np.finfo("f4").tiny * tolerance
        return np.all(
            [
                (a.view("u8") == b.view("u8")) | ((a != a) & (b != b)) | (abs(a * 1.0 - b) < allowed)
                for a, b in parts
            ],
            axis=0,
        )


def results_by_probe(module, outputs):
    return {
        (probe.name, output): outputs[output][:, column]
        for output, columns in module.columns.items()
        for column, (_, probe) in enumerate(columns)
    }


def python_explains(check, inputs, type_name, ours):
    with np.errstate(all="ignore"):
        answer = check.python_gives and check.python_gives(inputs, np.dtype(type_name))
        if answer is None:
            return False
        answer = np.array([answer]).astype(ours.dtype)
    if ours.dtype.kind != "c":
        return agree(ours, answer, 0)[0]
    if np.isnan(answer[0]):  # beside a NaN, C leaves the sign of an infinity open
        ours, answer = (np.array([complex(abs(z[0].real), abs(z[0].imag))]) for z in (ours, answer))
    # Python's complex functions rest on another library's real ones.
    return agree(ours, answer, max(check.tolerance, 1000 * np.finfo(type_name).eps))[0]


def difference_in(check, sides, inputs, tally):
    """`sides` are Numba's and kirc's types and results."""
    (their_types, theirs), (our_types, ours) = sides
    for probe in check.probes:
        our_type, their_type = ", ".join(our_types[f"{probe.name}_copy"]), their_types[f"{probe.name}_copy"]
        # kirc knows that more views are contiguous, as m[1:, :] is, which changes no value.
        if their_type not in (our_type, re.sub(r", [CF]\)", ", A)", our_type)):
            return f"{probe.name} is {our_type}, and in Numba {their_type}"
    is_explained = False
    for key in [(probe.name, output) for probe in check.probes for output in OUTPUTS]:
        for thread in np.flatnonzero(~agree(ours[key], theirs[key], check.tolerance)) if key in ours else ():
            given = {name: values[thread].item() for name, values in inputs.items()}
            if not python_explains(
                check, given, their_types[f"{key[0]}_copy"], ours[key][thread : thread + 1]
            ):
                shown = {name: given[name] for name in Module([check]).scalars}
                return f"{key[0]} is {ours[key][thread]}, and in Numba {theirs[key][thread]}, for {shown}"
            is_explained = True
    tally.python_answers += is_explained
    return None


def compare(seed, tally):
    # Numba raises errors of many classes for what it cannot compile.
    valid, (their_types, run_theirs), invalid = without_refusals(
        Module(checks_of(seed)), through_numba, Exception, seed
    )
    taken, (our_types, run_ours), refused = without_refusals(valid, through_kirc, TranslationError, seed)
    sides = (
        (their_types, results_by_probe(valid, run_theirs())),
        (our_types, results_by_probe(taken, run_ours())),
    )
    inputs = dict(zip(taken.scalars, arguments_for(taken, seed), strict=False))
    for check in taken.checks:
        if difference := difference_in(check, sides, inputs, tally):
            shown = "\n".join([*check.declarations, *check.lines])
            tally.differences.append(f"seed {seed}: {difference}\n{shown}")
    tally.kernels += 1
    tally.compared += len(taken.checks)
    tally.invalid += len(invalid)
    tally.refused_kernels += bool(refused)
    tally.refusals.update(error.reason for _, error in refused)
