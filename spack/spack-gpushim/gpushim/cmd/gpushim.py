# mypy: disable-error-code="import-not-found"
"""`spack gpushim`: tells gpushim which of Spack's packages are meant, and where their profile goes."""

import argparse
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from typing import List, NamedTuple

import spack.cmd
import spack.paths
import spack.store
import spack.user_environment
from spack.error import SpackError
from spack.spec import Spec

# Only `spack.package` is public, so this file keeps to what 0.23 and the newest Spack both have.
try:
    from spack.active_environment import active_environment
except ImportError:
    from spack.environment import active_environment

description = "assemble a GPU toolchain from installed packages, build with it and audit the result"
section = "extensions"
level = "long"

USAGE = """spack gpushim assemble [SPEC]... [OPTION]...
       spack gpushim run      [SPEC]... [OPTION]... -- COMMAND...
       spack gpushim audit    [SPEC...|FILE...] [OPTION]..."""

EPILOG = """With no SPEC, each works on the active environment. A SPEC names an installed package.
The options are gpushim's own: see `gpushim assemble --help` and so on.

examples:
  spack -e . gpushim assemble --offload-arch gfx90a
  spack gpushim run hip@6.4 -- make
  spack gpushim audit my-solver --format spdx"""

# A name, then the end or a sigil; or a hash. Anything else is a file, even one that is missing.
SPEC_START = re.compile(r"[\w-]+($|[@+~%^ ])|/[a-z2-7]+$")


class Stack(NamedTuple):
    """Installed packages, the gpushim source that names them, and the place of their profile."""

    roots: List[Spec]
    source: str
    profile: str


def setup_parser(parser: argparse.ArgumentParser) -> None:
    parser.usage, parser.epilog = USAGE, EPILOG
    # One list, since a second positional argument would swallow the `--` after the first.
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def gpushim(parser: argparse.ArgumentParser, args: argparse.Namespace) -> int:
    actions = {"assemble": assemble, "run": run, "audit": audit}
    if not args.words or args.words[0] not in actions:
        print(f"usage: {USAGE}", file=sys.stderr)
        return 2
    action, *words = args.words
    subjects = list(itertools.takewhile(lambda word: not word.startswith("-"), words))
    options = words[len(subjects) :]
    # Stores given by `spack -c` or `spack -C` are in no file that gpushim would find.
    os.environ["GPUSHIM_SPACK_STORES"] = ":".join(stores())
    if has_option(options, "-h", "--help"):
        return become([program(), action, "--help"])
    return actions[action](subjects, options)


def assemble(specs: List[str], options: List[str]) -> int:
    stack = find_stack(specs)
    os.environ["GPUSHIM_PROFILE"] = stack.profile
    return become([program(), "assemble", "--from", stack.source, *options])


def run(specs: List[str], options: List[str]) -> int:
    if "--" not in options:
        print("usage: spack gpushim run [SPEC]... [OPTION]... -- COMMAND...", file=sys.stderr)
        return 2
    stack, gpushim = find_stack(specs), program()
    if not has_option(options, "-p", "--profile"):
        options = ["--profile", stack.profile, *options]
        if os.path.exists(stack.profile):
            ensure_current(stack)
        else:
            # The command's own output is all that goes to stdout.
            command = [gpushim, "assemble", "--from", stack.source, "-o", stack.profile]
            status = subprocess.call(command, stdout=sys.stderr)
            if status != 0:
                return status
    spack.user_environment.environment_modifications_for_specs(*stack.roots).apply_modifications()
    return become([gpushim, "run", *options])


def audit(subjects: List[str], options: List[str]) -> int:
    if not subjects or (SPEC_START.match(subjects[0]) and not os.path.exists(subjects[0])):
        subjects = [root.prefix for root in find_stack(subjects).roots if not root.external]
    return become([program(), "audit", *subjects, *options])


def has_option(options: List[str], short: str, long: str) -> bool:
    own = itertools.takewhile(lambda word: word != "--", options)
    return any(word.startswith(short) or word.partition("=")[0] == long for word in own)


def stores() -> List[str]:
    store = spack.store.STORE
    return [str(store.root), *(str(upstream.root) for upstream in store.db.upstream_dbs)]


def is_installed(spec: Spec) -> bool:
    _, record = spack.store.STORE.db.query_by_spec_hash(spec.dag_hash())
    return record is not None and bool(record.installed)


def find_stack(specs: List[str]) -> Stack:
    environment = active_environment()
    if specs:
        roots = [spack.cmd.disambiguate_spec(spec, environment) for spec in spack.cmd.parse_specs(specs)]
        roots.sort(key=lambda root: root.dag_hash())
        source = "spack:" + ",".join(f"/{root.dag_hash()}" for root in roots) + "@" + ":".join(stores())
        name = "+".join(f"{root.name}-{root.dag_hash(10)}" for root in roots)
        return Stack(roots, source, os.path.join(spack.paths.user_cache_path, "gpushim", name))
    if environment is None:
        raise SpackError(
            "no Spack environment is active, and no spec was given",
            "hint: run `spack env activate NAME`, or name a package, as in `spack gpushim assemble hip`",
        )
    installed = [root for root in environment.concrete_roots() if is_installed(root)]
    directory = os.path.realpath(environment.path)
    return Stack(installed, directory, os.path.join(directory, ".gpushim"))


def ensure_current(stack: Stack) -> None:
    """Concretizing again can leave a profile with packages that its environment has dropped."""
    with open(os.path.join(stack.profile, "gpushim.lock"), encoding="utf-8") as lock:
        components = json.load(lock)["components"].values()
    hashes = {node.dag_hash() for root in stack.roots for node in root.traverse()}
    for package in (component["package"] for component in components if component["source"] == stack.source):
        if package["manager"] == "spack" and package["id"] not in hashes:
            raise SpackError(
                f"{stack.profile} has {package['name']}@{package['version']} /{package['id'][:7]}, "
                "which is no longer in the environment",
                "hint: run `spack gpushim assemble` again",
            )


def program() -> str:
    """The environment's own gpushim, else the one on PATH, else the newest that Spack has installed."""
    environment = active_environment()
    specs = environment.all_specs() if environment else []
    own = [spec for spec in specs if spec.name == "gpushim" and is_installed(spec)]
    on_path = shutil.which("gpushim")
    if on_path and not own:
        return on_path
    installed = own or spack.store.STORE.db.query("gpushim")
    if not installed:
        raise SpackError(
            "gpushim is not installed", "hint: run `spack install gpushim`, or put gpushim on PATH"
        )
    return str(max(installed, key=lambda spec: spec.version).prefix.bin.gpushim)


def become(command: List[str]) -> int:
    """Replaces Spack, so that signals and the exit status are the command's."""
    sys.stdout.flush()
    os.execv(command[0], command)
