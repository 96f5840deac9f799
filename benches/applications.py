"""Precompiled headers on sources shaped like applications', with one job, beside GPUSHIM_PRECOMPILE=0."""

import json
import shlex
import shutil
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from compiles import FLAGS, SOURCES, from_nothing, shim
from measure import Bench, Cost, Word, Work, compare, geometric_means, in_turn

HEADERS = SOURCES / "headers"
# Whether the default can precompile all passes with each. With the others the bytes would change.
VARIANTS = {"-std=c++20": True, "-g": False, "-fgpu-rdc": False}
FILE_FLAGS = {"-o", "-MF", "-MT"}


@dataclass
class Compile:
    directory: Path
    words: list[Word]

    def command(self, *more: Word) -> list[Word]:
        return ["env", "-C", self.directory, *self.words, *more]


def compare_warm(
    bench: Bench,
    label: str,
    compiles: list[Compile],
    target: float,
    flags: tuple[str, ...] = (),
    mode: str = "",
) -> None:
    """The geometric mean over the compiles. By default, their bytes must be the same too."""
    output = bench.directory("work") / "object.o"

    def work(compile: Compile, mode: str) -> Work:
        command = compile.command(*flags, "-o", output)
        return bench.work(*command, GPUSHIM_JOBS="1", GPUSHIM_PRECOMPILE=mode)

    def keeping(work: Work, objects: set[bytes]) -> Work:
        def keep() -> Cost:
            cost = work()
            objects.add(output.read_bytes())
            return cost

        return keep

    # Twice for all, as in a project that has been built and is built again.
    for compile in compiles * (1 if mode else 2):
        work(compile, mode)()
    series = []
    for compile in compiles:
        plain_objects: set[bytes] = set()
        our_objects = set() if mode else plain_objects
        works = [
            keeping(work(compile, "0"), plain_objects),
            keeping(work(compile, mode), our_objects),
        ]
        series.append(in_turn(works, rounds=2 if compiles[1:] else 5, warm_ups=0))
        if len(our_objects) > 1:
            again: set[bytes] = set()
            in_turn([keeping(work(compile, "0"), again)], rounds=8, warm_ups=0)
            if len(again) == 1:
                raise SystemExit(f"the bytes differ: {compile.words}")
            print(f"  clang's own bytes vary from run to run: {compile.words[-1]}")
    plain, ours = (geometric_means(costs) for costs in zip(*series, strict=True))
    compare(label, ours, plain, target)


def compare_variants(bench: Bench, compiles: list[Compile]) -> None:
    for flag, keeps_bytes in VARIANTS.items():
        mode = "" if keeps_bytes else "always"
        label = f"  with {flag}" + (", always" if mode else "")
        compare_warm(bench, label, compiles, 0.40, (flag,), mode)


def own(bench: Bench, source: Path, *flags: Word) -> list[Compile]:
    return [Compile(bench.directory("work"), [shim(bench), *FLAGS, *flags, source])]


def header(bench: Bench) -> None:
    compiles = own(bench, HEADERS / "relax.hip")
    compare_warm(bench, "A project's header, warm / off", compiles, 0.35)
    compare_variants(bench, compiles)


def libraries(bench: Bench) -> None:
    eigen = own(bench, HEADERS / "eigen.hip", "-isystem", "/usr/include/eigen3")
    compare_warm(bench, "Eigen, warm / off", eigen, 0.35)
    rocprim = own(bench, HEADERS / "rocprim.hip")
    compare_warm(bench, "rocPRIM, warm / off", rocprim, 0.35)


def edits(bench: Bench) -> None:
    root = bench.scratch / "edited"
    shutil.copytree(HEADERS, root)
    [compile] = own(bench, root / "relax.hip", "-DEDITED")

    def after_an_edit(mode: str) -> Work:
        def work() -> Cost:
            with (root / "solver.h").open("a") as file:
                file.write(f"int edit_{time.time_ns()}();\n")
            command = compile.command()
            return bench.run(*command, GPUSHIM_JOBS="1", GPUSHIM_PRECOMPILE=mode)

        return work

    plain, ours = in_turn([after_an_edit("0"), after_an_edit("")], 10, warm_ups=0)
    compare("A rebuild after each edit of the header / off", ours, plain, 1.10)
    mean = statistics.mean(c.wall for c in ours) / statistics.mean(
        c.wall for c in plain
    )
    print(f"  all ten together, from an empty cache: {mean:.2f}")


def read_commands(path: Path) -> list[Compile]:
    """Without their output files, which are left as they are."""
    compiles = []
    for entry in json.loads(path.read_text(encoding="utf-8-sig")):
        words = entry.get("arguments") or shlex.split(entry["command"])
        kept: list[Word] = [
            word
            for before, word in zip(["", *words], words, strict=False)
            if not {before, word} & FILE_FLAGS and word not in ("-MD", "-MMD")
        ]
        compiles.append(Compile(Path(entry["directory"]), kept))
    return compiles


def outside(bench: Bench, path: Path, rows: list[str]) -> None:
    """Every compile of a compile_commands.json whose compiler is a profile's."""
    compiles = read_commands(path)
    if "warm" in rows:
        label = f"{len(compiles)} of {path.name}, warm / off"
        compare_warm(bench, label, compiles, 0.35)
    if "variants" in rows:
        compare_variants(bench, compiles)
    if "project" in rows:
        root = bench.directory("outside")
        rules = [f"all: {' '.join(f'{index}.o' for index in range(len(compiles)))}"]
        for index, compile in enumerate(compiles):
            words = map(str, compile.command("-o", root / f"{index}.o"))
            rules.append(f"{index}.o:\n\t{shlex.join(words).replace('$', '$$')}")
        (root / "Makefile").write_text("\n".join(rules) + "\n")
        make: list[Word] = ["make", "-B", "-j2", "-C", root]
        works = [
            from_nothing(bench, *make, GPUSHIM_JOBS="1", GPUSHIM_PRECOMPILE=mode)
            for mode in ("0", "")
        ]
        warm = bench.work(*make, GPUSHIM_JOBS="1")
        warm()
        plain, ours, floor = in_turn([*works, warm], rounds=2, warm_ups=0)
        compare("  from an empty cache, make -j2", ours, plain, 0.60)
        compare("  its floor: the same with a full cache", floor, plain)
