"""The cache of compiled code. KIRC_CACHE_DIR moves it, and KIRC_CACHE_SIZE caps it."""

from dataclasses import dataclass
from pathlib import Path

from kirc import _native
from kirc.errors import SetUpError


@dataclass(frozen=True)
class CacheInfo:
    folder: Path | None  # None when the disk cannot be used; `kirc cache` says why
    entries: int
    bytes: int
    max_bytes: int
    # In this process. Loading on a GPU looks twice: for the PTX, and for the assembled code.
    # A Python kernel's translation counts too.
    memory_hits: int
    disk_hits: int
    misses: int


def cache_info() -> CacheInfo:
    try:
        folder, entries, size, most = _native.cache_use()
    except SetUpError:
        return CacheInfo(None, 0, 0, 0, *_native.cache_counts())
    return CacheInfo(Path(folder), entries, size, most, *_native.cache_counts())


def clear_cache() -> None:
    _native.clear_cache()
