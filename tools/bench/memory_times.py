"""Memory over many rounds of compile, load, launch and unload."""

import os
import tempfile

from library_times import measure

import kirc


def report(_: list[str], rounds: int = 10_000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"KIRC_CACHE_DIR": folder, "KIRC_CACHE_SIZE": "", "CUDA_CACHE_DISABLE": "1"}
        early, *_others, late = (kib / 1024 for kib in measure("rounds", rounds))
    print(f"\n### Memory on {kirc.default_device().name}\n")
    print(f"{early:.1f} MiB after {rounds // 10:,} rounds, and {late:.1f} MiB after {rounds:,}.")
