"""Runs commands in turn, and prints how they compare."""

import math
import resource
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

Word = str | Path


@dataclass
class Cost:
    wall: float
    cpu: float


Work = Callable[[], Cost]


class Bench:
    """A scratch directory that is also the home of everything that runs in it."""

    def __init__(self, programs: Path, scratch: Path) -> None:
        self.gpushim = programs.resolve() / "gpushim"
        self.scratch = scratch

    def directory(self, name: str) -> Path:
        path = self.scratch / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def output(self, *words: Word, **variables: Word) -> str:
        env = {"HOME": str(self.scratch), "PATH": "/usr/bin:/bin"}
        env.update((name, str(value)) for name, value in variables.items())
        cwd = self.directory("work")
        result = subprocess.run(
            words, env=env, cwd=cwd, capture_output=True, text=True, check=False
        )
        if result.returncode != 0:
            raise SystemExit(
                f"failed: {' '.join(map(str, words))}\n{result.stdout}{result.stderr}"
            )
        return result.stdout

    def run(self, *words: Word, **variables: Word) -> Cost:
        cpu, wall = children_cpu(), time.perf_counter()
        self.output(*words, **variables)
        return Cost(time.perf_counter() - wall, children_cpu() - cpu)

    def work(self, *words: Word, **variables: Word) -> Work:
        return lambda: self.run(*words, **variables)


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def in_turn(works: Sequence[Work], rounds: int, warm_ups: int = 1) -> list[list[Cost]]:
    """Each work's costs. The order turns with each round, so that drift falls on all alike."""
    for work in list(works) * warm_ups:
        work()
    costs: list[list[Cost]] = [[] for _ in works]
    for turn in range(rounds):
        for offset in range(len(works)):
            index = (turn + offset) % len(works)
            costs[index].append(works[index]())
    return costs


def geometric_means(series: Sequence[Sequence[Cost]]) -> list[Cost]:
    """For each round, over all the series."""
    mean = statistics.geometric_mean
    return [
        Cost(mean(c.wall for c in costs), mean(c.cpu for c in costs))
        for costs in zip(*series, strict=True)
    ]


def heading() -> None:
    print(
        f"{'':52}{'time':>9}{'beside':>9}{'ratio':>7}  {'quartiles':13}{'CPU':>6}  target"
    )


def compare(
    label: str, ours: Sequence[Cost], theirs: Sequence[Cost], target: float = math.inf
) -> None:
    """The ratio is the median of the rounds' ratios of wall time."""
    pairs = list(zip(ours, theirs, strict=True))
    low, ratio, high = statistics.quantiles(
        [a.wall / b.wall for a, b in pairs], method="inclusive"
    )
    cpu = statistics.median(a.cpu / b.cpu for a, b in pairs)
    times = "".join(
        f"{statistics.median(c.wall for c in costs):7.3f} s" for costs in (ours, theirs)
    )
    spread = f"{low:.3f}-{high:.3f}"
    print(
        f"{label:52}{times}{ratio:7.3f}  {spread:13}{cpu:6.2f}  {verdict(ratio, target)}",
        flush=True,
    )


def amount(label: str, value: float, unit: str, target: float) -> None:
    print(f"{label:52}{value:6.1f} {unit:2}{'':39}{verdict(value, target)}", flush=True)


def verdict(value: float, target: float) -> str:
    return (
        ""
        if target == math.inf
        else f"{target:g} {'met' if value <= target else 'MISSED'}"
    )
