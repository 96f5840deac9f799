"""`assemble` on Spack and Nix stores, beside Spack's own commands and at ten times the size."""

import base64
import copy
import functools
import hashlib
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

from compiles import BITCODE, LLVM
from measure import Bench, Cost, Word, Work, amount, compare, in_turn

FIXTURES = Path(__file__).resolve().parents[1] / "tests/fixtures/spack"
STACK = "saxpy amdgpu_target=gfx90a ^hip@5.2.3 ^llvm-amdgpu~rocm-device-libs~lld"
SIZES = (5_000, 50_000)

TOOLS = ["clang", "clang++", "clang-offload-bundler", "llvm-objcopy", "llvm-mc"]
# What is copied into each stand-in package's prefix, and where.
PARTS = {
    "llvm-amdgpu": {
        "lib/clang": LLVM.parent / "lib/clang",
        **{f"bin/{tool}": LLVM / tool for tool in TOOLS},
    },
    "lld": {"bin/lld": LLVM / "lld", "bin/ld.lld": LLVM / "lld"},
    "rocm-device-libs": {"amdgcn/bitcode": BITCODE},
    "hip": {
        "include/hip": Path("/usr/include/hip"),
        "share/hip": Path("/usr/share/hip"),
    },
}


def fill_prefixes(store: Path) -> None:
    for record in json.loads((store / ".spack-db/index.json").read_text())["database"][
        "installs"
    ].values():
        for place, part in PARTS.get(record["spec"]["name"], {}).items():
            target = Path(record["path"], place)
            target.parent.mkdir(parents=True, exist_ok=True)
            if part.is_dir():
                shutil.copytree(part, target, ignore_dangling_symlinks=True)
            else:
                shutil.copy(part, target)


def spack(bench: Bench) -> None:
    if "SPACK_ROOT" not in os.environ:
        print("assemble beside Spack: not run, since SPACK_ROOT names no Spack")
        return
    store = bench.directory("spack/store")
    command: list[Word] = [
        os.environ.get("SPACK_PYTHON", sys.executable),
        Path(os.environ["SPACK_ROOT"], "bin/spack"),
    ]
    command += ["-C", FIXTURES / "config", "-c", f"config:install_tree:root:{store}"]
    bench.run(*command, "install", *STACK.split())
    fill_prefixes(store)
    assemble: list[Word] = [bench.gpushim, "assemble", "--from", store]

    works = [
        bench.work(*command, "load", "--sh", "hip"),
        bench.work(*assemble, "-o", store.parent / "profile"),
    ]
    load, unchanged = in_turn(works, rounds=9, warm_ups=2)
    compare("assemble, nothing changed / spack load --sh", unchanged, load, 0.05)

    def view() -> Cost:
        with tempfile.TemporaryDirectory(dir=bench.scratch) as new:
            return bench.run(*command, "view", "symlink", Path(new, "view"), "hip")

    def cold() -> Cost:
        with tempfile.TemporaryDirectory(dir=bench.scratch) as new:
            return bench.run(
                *assemble, "--no-check", "-o", Path(new, "profile"), HOME=new
            )

    views, colds = in_turn([view, cold], rounds=7)
    compare("assemble --no-check, cold / spack view symlink", colds, views, 1.0)


@functools.cache
def recorded_store(bench: Bench) -> Path:
    """The store that Spack 0.23 wrote for the tests, with a real toolchain in its prefixes."""
    root = bench.directory("recorded")
    files = json.loads(
        (FIXTURES / "written-by-0.23.json").read_text().replace("@ROOT@", str(root))
    )["files"]
    for name in (name for name in files if name.startswith("plain/store/")):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(files[name])
    fill_prefixes(root / "plain/store")
    return root / "plain/store"


def make_prefix(path: Path, name: str) -> None:
    (path / "lib").mkdir(parents=True)
    (path / f"lib/lib{name}.so").touch()


def large_spack_store(bench: Bench, size: int) -> Path:
    """The recorded store's packages, and libraries that each depend on six earlier ones."""
    store = bench.directory(f"spack-{size}")
    index = json.loads((recorded_store(bench) / ".spack-db/index.json").read_text())
    installs = index["database"]["installs"]
    model = next(
        record for record in installs.values() if record["spec"]["name"] == "hip"
    )
    hashes = [
        base64.b32encode(hashlib.sha1(str(n).encode()).digest()).decode().lower()
        for n in range(size)
    ]
    for number in range(size - len(installs)):
        record, name = copy.deepcopy(model), f"library{number}"
        edges = record["spec"]["dependencies"][:number]
        for divisor, edge in enumerate(edges, start=2):
            edge.update(
                name=f"library{number // divisor}", hash=hashes[number // divisor]
            )
        record["spec"].update(name=name, hash=hashes[number], dependencies=edges)
        record["path"] = str(store / f"linux-x86_64/{name}-5.7.1-{hashes[number]}")
        make_prefix(Path(record["path"]), name)
        installs[hashes[number]] = record
    (bench.directory(f"spack-{size}/.spack-db") / "index.json").write_text(
        json.dumps(index)
    )
    return store


def large_nix_closure(bench: Bench, size: int) -> Path:
    """A root that refers to every other path, each of which refers to six earlier ones."""
    store = bench.directory(f"nix-{size}/store")
    digits = (
        hashlib.sha1(str(number).encode()).hexdigest()[:32].replace("e", "g")
        for number in range(size)
    )
    paths = [
        store / f"{digest}-library{number}-1.0" for number, digest in enumerate(digits)
    ]
    for number, path in enumerate(paths):
        make_prefix(path, f"library{number}")
    edges = {
        (number, number // divisor) for number in range(size) for divisor in range(2, 8)
    }
    edges |= {(size - 1, number) for number in range(size)}
    database = sqlite3.connect(bench.directory(f"nix-{size}/var/nix/db") / "db.sqlite")
    database.execute(
        "create table ValidPaths (id integer primary key, path text unique, hash text, deriver text)"
    )
    database.execute(
        "create table Refs (referrer integer, reference integer, primary key (referrer, reference))"
    )
    rows = (
        (number, str(path), "sha256:" + "0" * 64) for number, path in enumerate(paths)
    )
    database.executemany("insert into ValidPaths values (?, ?, ?, null)", rows)
    database.executemany("insert into Refs values (?, ?)", sorted(edges))
    database.commit()
    database.close()
    return paths[-1]


def dry_run(bench: Bench, *sources: Path) -> list[Word]:
    return [
        bench.gpushim,
        "assemble",
        "--dry-run",
        *(f"--from={source}" for source in sources),
    ]


def peak_megabytes(bench: Bench, command: list[Word]) -> float:
    """Through a small parent of its own, since a child's peak starts at its parent's."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(bench.output(sys.executable, "-c", script, *command)) * 1024 / 1e6


def json_load(bench: Bench, file: Path) -> Work:
    """The call alone, without Python's start or the freeing of what it made."""
    script = "import json, sys, time; t = time.time(); kept = json.load(open(sys.argv[1])); print(time.time() - t)"

    def work() -> Cost:
        seconds = float(bench.output(sys.executable, "-c", script, file))
        return Cost(seconds, seconds)

    return work


def spack_scale(bench: Bench) -> None:
    small, large = (large_spack_store(bench, size) for size in SIZES)
    works = [bench.work(*dry_run(bench, store)) for store in (small, large)]
    few, many, python = in_turn(
        [*works, json_load(bench, large / ".spack-db/index.json")], rounds=7
    )
    compare("assemble --dry-run, 50,000 in Spack / json.load", many, python, 1.0)
    compare("  / the same with 5,000", many, few, 12)
    amount("  its memory", peak_megabytes(bench, dry_run(bench, large)), "MB", 500)


def nix_scale(bench: Bench) -> None:
    commands = [
        dry_run(bench, large_nix_closure(bench, size), recorded_store(bench))
        for size in SIZES
    ]
    few, many = in_turn([bench.work(*command) for command in commands], rounds=5)
    compare("assemble --dry-run, 50,000 in Nix / 5,000", many, few, 12)
    amount("  its memory", peak_megabytes(bench, commands[-1]), "MB", 500)
