"""What a kernel ten times as long costs to compile. It needs no GPU."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from common import BIN, median_seconds, output_of

import kirc

HEAD = "kernel k(x: f32[:], m: f32[:, ::1], out: f32[::1], n: i64) {\nlet i = grid.x\nvar sum = x[i]\n"
SHAPES: dict[str, tuple[int, Callable[[int], str]]] = {
    "arithmetic": (300, lambda at: f"sum = sum * {at}.5 + sqrt(abs(sum))"),
    "loads and stores": (200, lambda at: f"out[i + {at}] = m[i, {at}] * sum"),
    "strided loads": (200, lambda at: f"sum += x[i * 3 + {at}]"),
    "branches": (200, lambda at: f"if x[i + {at}] > sum {{ out[i] += {at} }}"),
    "loops": (50, lambda at: f"for j in range({at}, n) {{ sum += m[j, i] * x[j] }}"),
}
FACTS = {"generic": "", "with facts": "small, aligned, apart, contiguous, blockDim.x == 256, 0 <= n <= 4096"}


def cost(statements: list[str], facts: str) -> tuple[float, float]:
    """Milliseconds in process, and the command's peak MiB."""
    text = (f"@assume({facts})\n" if facts else "") + HEAD + "\n".join(statements) + "\nout[i] = sum\n}\n"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.kir")
        path.write_text(text)
        peak = output_of(BIN / "kirc_timer", "memory", BIN / "kirc", path, "-o", "/dev/null")
    return 1e3 * median_seconds(lambda: kirc.emit(text), 3), float(peak) / 1024


def report(_: list[str]) -> None:
    print("\n### A kernel ten times as long\n")
    print("| statements | ms | time, cost | memory, cost |\n|---|---|---|---|")
    idle_memory = cost([], "")[1]
    for shape, (count, statement) in SHAPES.items():
        for name, facts in FACTS.items():
            short, long = (cost([statement(at) for at in range(n)], facts) for n in (count, 10 * count))
            memory = (long[1] - idle_memory) / (short[1] - idle_memory)
            print(
                f"| {count} {shape}, {name} | {short[0]:.1f} | {long[0] / short[0]:.1f} | {memory:.1f} |",
                flush=True,
            )
