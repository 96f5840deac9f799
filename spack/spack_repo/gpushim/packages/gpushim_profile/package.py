# mypy: disable-error-code="import-not-found"
import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, List

from spack.package import (
    InstallError,
    Package,
    Spec,
    depends_on,
    license,
    variant,
    version,
)

if TYPE_CHECKING:
    from spack.package import EnvironmentModifications, Prefix


def is_amd_target(value: str) -> bool:
    """Clang judges the rest, so a new GPU needs no change here."""
    return value == "none" or value.startswith("gfx")


class GpushimProfile(Package):
    """A GPU toolchain that gpushim assembles from this package's dependencies.

    It is shaped like a ROCm root. Recipes find it at ``spec["gpushim-profile"].home``.
    """

    license("MIT OR Apache-2.0")

    has_code = False

    version("1")

    # Sticky, or the concretizer drops HIP whenever that lets it take a newer compiler.
    variant("hip", default=True, sticky=True, description="Serve HIP, as well as OpenCL C and LLVM IR")
    variant("openmp", default=False, sticky=True, description="Serve OpenMP offload")
    variant(
        "amdgpu_target",
        default="none",
        values=is_amd_target,
        multi=True,
        description="Architectures for a compile that names none",
    )

    depends_on("gpushim", type=("build", "run"))
    # Link edges put the runtimes on the RPATH of dependents, and make build caches carry them all.
    depends_on("llvm-amdgpu", type=("build", "link", "run"))
    depends_on("hip", type=("build", "link", "run"), when="+hip")
    depends_on("rocm-openmp-extras", type=("build", "link", "run"), when="+openmp")

    @property
    def home(self) -> "Prefix":
        # Below the prefix, so that in a view it does not clash with the packages that it links to.
        return self.prefix.profile

    def install(self, spec: Spec, prefix: str) -> None:
        self.assemble()

    def _post_buildcache_install_hook(self) -> None:
        # Even at the same path: the C and C++ libraries are this machine's now.
        self.assemble()

    def setup_run_environment(self, env: "EnvironmentModifications") -> None:
        """Spack applies this to the builds of dependents too."""
        if not os.path.isdir(self.prefix):
            return
        # `spack buildcache install` and splicing relocate a package without calling the hook.
        if self.is_relocated():
            self.assemble(only_if_relocated=True)
        variables = json.loads(self.gpushim("env", "--json", "--profile", self.home))
        for name, value in variables["set"].items():
            env.set(name, value)
        for name, directories in variables["prepend"].items():
            for directory in reversed(directories):
                env.prepend_path(name, directory)

    def gpushim(self, *arguments: str) -> str:
        command = [self.spec["gpushim"].prefix.bin.gpushim, *arguments]
        # From the root directory, so that no project's gpushim.toml has a say.
        result = subprocess.run(
            command, cwd="/", stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8", check=False
        )
        if result.returncode != 0:
            raise InstallError(f"`gpushim {arguments[0]}` failed for {self.home}", result.stderr)
        sys.stderr.write(result.stderr)
        return result.stdout

    def database(self) -> str:
        """The link and run dependencies, as a Spack database of their own.

        The store's database would offer other packages too, and may not list these yet.
        """
        installs = {
            node.dag_hash(): {"spec": node.to_node_dict(), "path": str(node.prefix), "installed": True}
            for node in self.spec.traverse(root=False, deptype=("link", "run"))
            if not node.external or node.external_path
        }
        return json.dumps({"database": {"version": "8", "installs": installs}}, indent=1)

    def placement(self) -> str:
        """Where everything is, as a digest, which relocation cannot rewrite."""
        nodes = self.spec.traverse(deptype=("link", "run"))
        prefixes = sorted(str(node.prefix) for node in nodes if not node.external)
        return hashlib.sha256(json.dumps(prefixes).encode()).hexdigest()

    @property
    def records(self) -> Path:
        return Path(self.prefix, "share", "gpushim-profile")

    def is_relocated(self) -> bool:
        stamp = self.records / "placement"
        return not stamp.is_file() or stamp.read_text() != self.placement()

    def request(self) -> List[str]:
        """The options of `gpushim assemble`. A derived recipe may add to them."""
        optional = [language for language in ("hip", "openmp") if self.spec.satisfies(f"+{language}")]
        archs = [arch for arch in self.spec.variants["amdgpu_target"].value if arch != "none"]
        return [
            "--lang=" + ",".join(["opencl", "ir", *optional]),
            *(f"--offload-arch={arch}" for arch in archs),
        ]

    def assemble(self, only_if_relocated: bool = False) -> None:
        self.records.mkdir(parents=True, exist_ok=True)
        database, stamp = self.records / "dependencies.json", self.records / "placement"
        with database.open("a") as lock:
            # Several dependents may start to build at once. Lustre may be mounted without locks.
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            if only_if_relocated and not self.is_relocated():
                return
            stamp.write_text("")
            database.write_text(self.database())
            if os.path.isdir(self.home):
                shutil.rmtree(self.home)
            self.gpushim("assemble", "--from", str(database), "--in-place", "-o", self.home, *self.request())
            stamp.write_text(self.placement())
