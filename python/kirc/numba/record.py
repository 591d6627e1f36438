"""The count of what kirc compiles and what it hands back."""

import threading
import warnings
from collections import Counter
from dataclasses import dataclass, field

from kirc import _native
from kirc.errors import Error


class HandedBackWarning(UserWarning):
    """A kernel needs libNVVM, so Numba compiled it."""


class HandedBackError(Error):
    """The same, in strict mode."""


@dataclass(frozen=True)
class Stats:
    compiled: int = 0
    handed_back: int = 0
    reasons: dict[str, int] = field(default_factory=dict)  # how many were handed back for each
    native_launches: int = 0
    variants: int = 0  # that were loaded for launches
    failed_variants: int = 0  # that did not compile or load; `specialisation(kernel).failures` says why

    def __add__(self, other: "Stats") -> "Stats":
        return Stats(
            self.compiled + other.compiled,
            self.handed_back + other.handed_back,
            dict(Counter(self.reasons) + Counter(other.reasons)),
            self.native_launches + other.native_launches,
            self.variants + other.variants,
            self.failed_variants + other.failed_variants,
        )

    def __str__(self) -> str:
        first = (
            f"kirc: {self.compiled} compiled, {self.handed_back} handed back to Numba, "
            f"{self.native_launches} launched natively, {self.variants} variants"
        )
        if self.failed_variants:
            first += f", {self.failed_variants} variants failed"
        return "\n".join([first, *(f"  {count}: {reason}" for reason, count in self.reasons.items())])


class Ledger:
    def __init__(self) -> None:
        self.strict = False
        self.tiers = 2
        self._lock = threading.Lock()
        self._compiled = 0
        self._reasons: Counter[str] = Counter()
        # Without the lock, since a finaliser changes these.
        self._specialised: set[_native.NumbaCode] = set()
        self._dropped_variants = 0
        self._dropped_failures = 0

    def add_compiled(self, count: int) -> None:
        with self._lock:
            self._compiled += count

    def add_specialised(self, code: _native.NumbaCode) -> None:
        self._specialised.add(code)

    def drop_specialised(self, code: _native.NumbaCode) -> None:
        self._specialised.discard(code)
        last = code.specialisation
        self._dropped_variants += len(last.variants)
        self._dropped_failures += len(last.failures)
        code.drop_variants()

    def refuse_if_strict(self, kernel: str, reason: str) -> None:
        if self.strict:
            raise HandedBackError(f"kirc cannot compile {kernel}: {reason}")

    def add_handed_back(self, kernel: str, reason: str) -> None:
        with self._lock:
            self._reasons[reason] += 1
            is_first = self._reasons[reason] == 1
        if is_first:
            warnings.warn(f"kirc left {kernel} to Numba: {reason}", HandedBackWarning, stacklevel=2)

    def snapshot(self) -> Stats:
        live = [code.specialisation for code in self._specialised.copy()]
        with self._lock:
            return Stats(
                self._compiled,
                self._reasons.total(),
                dict(self._reasons),
                _native.numba_launches(),
                sum(len(one.variants) for one in live) + self._dropped_variants,
                sum(len(one.failures) for one in live) + self._dropped_failures,
            )


ledger = Ledger()
