"""Compiles through a profile of Debian's clang 15 and HIP, beside the same compiles without it."""

import functools
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from measure import Bench, Cost, Word, Work, amount, compare, geometric_means, in_turn

LLVM = Path("/usr/lib/llvm-15/bin")
BITCODE = Path("/usr/lib/x86_64-linux-gnu/amdgcn/bitcode")
SOURCES = Path(__file__).resolve().parent / "sources"
HIP_FILES = sorted(SOURCES.glob("*.hip"))
TYPICAL = SOURCES / "reduce.hip"

LIBRARIES = ["--rocm-path=/usr", f"--rocm-device-lib-path={BITCODE}"]
PLAIN: list[Word] = [LLVM / "clang++", *LIBRARIES]
FLAGS = ["-std=c++17", "-O3", "--offload-arch=gfx90a", "-c"]
# The copies of a source in the project each include one of these, so that few start alike.
EXTRA_HEADERS = ["map", "numeric", "sstream", "string", "tuple", "fstream", "set"]


@functools.cache
def profile(bench: Bench) -> Path:
    path = bench.scratch / "profile"
    choice = ["--from=system", "--use=clang=clang-15", "--offload-arch=gfx90a"]
    bench.run(bench.gpushim, "assemble", *choice, "--no-check", "-o", path)
    return path


def shim(bench: Bench) -> Path:
    return profile(bench) / "bin/clang++"


def from_nothing(bench: Bench, *words: Word, **variables: Word) -> Work:
    """With an empty cache, and no records to share anything with."""

    def work() -> Cost:
        with tempfile.TemporaryDirectory(dir=bench.scratch) as home:
            return bench.run(*words, HOME=home, **variables)

    return work


def overhead(bench: Bench) -> None:
    job: list[Word] = [*FLAGS, TYPICAL]
    works = [
        bench.work(*PLAIN, *job),
        bench.work(shim(bench), *job, GPUSHIM_PRECOMPILE="0"),
        bench.work(shim(bench), *job, GPUSHIM_PRECOMPILE="0", GPUSHIM_JOBS="1"),
        bench.work("strace", "-f", "-o", "/dev/null", *PLAIN, *job),
    ]
    plain, ours, serial, traced = in_turn(works, rounds=9)
    compare("HIP file, precompiling off / clang", ours, plain, 1.03)
    compare("  and on one core, GPUSHIM_JOBS=1 / clang", serial, plain, 1.03)
    compare("  strace -f / clang", traced, plain)


def opencl(bench: Bench) -> None:
    job: list[Word] = [
        "--target=amdgcn-amd-amdhsa",
        "-mcpu=gfx90a",
        "-O3",
        SOURCES / "wave.cl",
        "-o",
        "wave.co",
    ]
    works = [
        bench.work(LLVM / "clang", *LIBRARIES, *job),
        bench.work(profile(bench) / "bin/clang", *job),
    ]
    plain, ours = in_turn(works, rounds=41)
    compare("Small OpenCL kernel / clang", ours, plain, 1.10)


def warm(bench: Bench) -> None:
    series = []
    for source in HIP_FILES:
        job: list[Word] = [*FLAGS, source]
        ours = [
            bench.work(shim(bench), *job),
            bench.work(shim(bench), *job, GPUSHIM_JOBS="1"),
        ]
        for work in ours:
            work()
        series.append(
            in_turn(
                [bench.work(*PLAIN, *job), bench.work("hipcc", *job), *ours],
                3,
                warm_ups=0,
            )
        )
    plain, hipcc, shimmed, serial = (
        geometric_means(costs) for costs in zip(*series, strict=True)
    )
    compare("Ten HIP files, warm, geometric mean / clang", shimmed, plain, 0.50)
    compare("  on one core / clang", serial, plain)
    compare("  Debian's hipcc / clang", hipcc, plain)


def architectures(bench: Bench) -> None:
    job: list[Word] = [*FLAGS, "--offload-arch=gfx906,gfx908,gfx1030", TYPICAL]
    ours = bench.work(shim(bench), *job)
    ours()
    plain, shimmed = in_turn([bench.work(*PLAIN, *job), ours], rounds=5)
    compare("One HIP file, four architectures, warm / clang", shimmed, plain, 0.35)


def project(bench: Bench) -> None:
    root = bench.directory("project")
    shutil.copy(SOURCES / "check.h", root)
    for index in range(30):
        text = HIP_FILES[index % len(HIP_FILES)].read_text()
        end = text.index("\n", text.rindex("#include"))
        extra = (
            f"\n#include <{EXTRA_HEADERS[index % len(EXTRA_HEADERS)]}>"
            if index >= len(HIP_FILES)
            else ""
        )
        (root / f"unit{index:02}.hip").write_text(text[:end] + extra + text[end:])
    rules = f"all: $(patsubst %.hip,%.o,$(sort $(wildcard *.hip)))\n%.o: %.hip\n\t$(CXX) {' '.join(FLAGS)} -MD $<\n"
    (root / "Makefile").write_text(rules)
    make: list[Word] = ["make", "-B", "-j2", "-C", root]
    records = bench.scratch / "project-records"
    works = [
        bench.work(*make, CXX=" ".join(map(str, PLAIN))),
        from_nothing(bench, *make, CXX=shim(bench), XDG_STATE_HOME=records),
    ]
    plain, ours = in_turn(works, rounds=2, warm_ups=0)
    compare("30 files from an empty cache, make -j2 / clang", ours, plain, 0.70)
    amount(
        "  its audit records, for each compile", size_of(records) / 60 / 1000, "kB", 10
    )


def first(bench: Bench) -> None:
    job: list[Word] = [*FLAGS, TYPICAL]
    works = [
        bench.work(*PLAIN, *job),
        from_nothing(bench, shim(bench), *job),
        from_nothing(bench, shim(bench), *job, GPUSHIM_JOBS="1"),
    ]
    plain, ours, serial = in_turn(works, rounds=7)
    compare("A first, lone compile / clang", ours, plain, 1.10)
    compare("  on one core / clang", serial, plain, 1.10)


def ir(bench: Bench) -> None:
    controls = [
        "daz_opt_off",
        "finite_only_off",
        "unsafe_math_off",
        "correctly_rounded_sqrt_on",
        "isa_version_90a",
    ]
    libraries = [
        BITCODE / "ocml.bc",
        *(BITCODE / f"oclc_{name}.bc" for name in controls),
    ]
    source = SOURCES / "wave.ll"
    commands: list[list[Word]] = [
        [
            LLVM / "llvm-link",
            "--only-needed",
            "--internalize",
            source,
            *libraries,
            "-o",
            "linked.bc",
        ],
        [LLVM / "opt", "-O3", "-mcpu=gfx90a", "linked.bc", "-o", "optimised.bc"],
        [
            LLVM / "llc",
            "-O3",
            "-mcpu=gfx90a",
            "-filetype=obj",
            "optimised.bc",
            "-o",
            "wave.o",
        ],
        [LLVM / "ld.lld", "-shared", "--no-undefined", "wave.o", "-o", "wave.co"],
    ]

    def with_tools() -> Cost:
        costs = [bench.run(*command) for command in commands]
        return Cost(sum(cost.wall for cost in costs), sum(cost.cpu for cost in costs))

    tools, ours = in_turn(
        [
            with_tools,
            bench.work(bench.gpushim, "compile", "-p", profile(bench), source),
        ],
        41,
    )
    compare("IR to code object / llvm-link, opt, llc and lld", ours, tools, 0.50)


def memory(bench: Bench) -> None:
    """The shim's own peak, which `getrusage` would mix up with its children's."""
    peak = 0
    env = {"HOME": str(bench.directory("memory"))}
    eigen: list[Word] = ["-isystem/usr/include/eigen3", SOURCES / "headers/eigen.hip"]
    for _ in range(3):
        with subprocess.Popen(
            [shim(bench), *FLAGS, *eigen], env=env, cwd=env["HOME"]
        ) as process:
            while process.poll() is None:
                lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
                peak = max(
                    [
                        peak,
                        *(
                            int(line.split()[1])
                            for line in lines
                            if line.startswith("VmHWM:")
                        ),
                    ]
                )
                time.sleep(0.001)
        if process.returncode != 0:
            raise SystemExit("the compile failed")
    amount("A shim's memory: first, precompiling and warm", peak * 1024 / 1e6, "MB", 20)


def objects(bench: Bench) -> None:
    builds, audits = [], []
    for count in (100, 1000):
        root = bench.directory(f"objects-{count}")
        for index in range(count):
            name = f"part{index}" if index else "main"
            (root / f"{name}.c").write_text(
                f'#include <stdio.h>\nint {name}(void) {{ return puts("{name}"); }}\n'
            )
        (root / "Makefile").write_text(
            "program: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) $^ -o $@\n"
        )
        records = bench.scratch / f"records-{count}"
        compiler = profile(bench) / "bin/clang"
        builds.append(
            bench.work(
                "make", "-B", "-j2", "-C", root, CC=compiler, XDG_STATE_HOME=records
            )
        )
        audits.append(
            bench.work(bench.gpushim, "audit", root / "program", XDG_STATE_HOME=records)
        )
    few, many = in_turn(builds, rounds=2, warm_ups=0)
    compare("An audited build, 1,000 objects / 100", many, few, 12)
    few, many = in_turn(audits, rounds=7)
    compare("  its audit", many, few, 12)
    amount(
        "  its audit records, for each compile",
        size_of(records) / 2002 / 1000,
        "kB",
        10,
    )


def size_of(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
