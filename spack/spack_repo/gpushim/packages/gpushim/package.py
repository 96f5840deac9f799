# mypy: disable-error-code="import-not-found"
import re
from pathlib import Path
from typing import Optional

from spack.package import (
    Executable,
    InstallError,
    Package,
    Spec,
    depends_on,
    determine_number_of_jobs,
    license,
    variant,
    version,
    which,
)


class Gpushim(Package):
    """Assembles one LLVM GPU toolchain from separate packages, and audits what each compile used."""

    license("MIT OR Apache-2.0")

    # The sources are the checkout that holds this recipe, so there is nothing to fetch.
    has_code = False

    version("0.1.0")

    variant("debug", default=False, description="Build without optimisation")
    # The concretizer turns this on when neither the recipes nor an external have a new enough release.
    variant("prebuilt_rust", default=False, description="Build with the Rust project's binaries")

    depends_on("c", type="build")  # SQLite is bundled.
    # Without the upper bound, `master` and `nightly` would count as new enough.
    depends_on("rust@1.89:1", type="build", when="~prebuilt_rust")
    depends_on("gpushim-rust@1.89:", type="build", when="+prebuilt_rust")

    executables = ["^gpushim$"]
    sanity_check_is_file = ["bin/gpushim", "bin/gpushim-shim"]

    @classmethod
    def determine_version(cls, exe: str) -> Optional[str]:
        match = re.match(r"gpushim (\S+)", Executable(exe)("--version", output=str))
        return match.group(1) if match else None

    @property
    def checkout(self) -> Path:
        """The directory of Cargo.toml, which must be of the version being installed."""
        wanted = f'name = "gpushim"\nversion = "{self.version}"\n'
        for directory in Path(__file__).resolve().parents:
            manifest = directory / "Cargo.toml"
            if manifest.is_file() and wanted in manifest.read_text(encoding="utf-8"):
                return directory
        raise InstallError(
            f"{__file__} is not inside a checkout of gpushim {self.version}\n"
            "hint: leave the repository in its checkout, and after an update run `spack concretize --force`"
        )

    def install(self, spec: Spec, prefix: str) -> None:
        cargo = which("cargo", required=True)
        cargo.add_default_arg(
            "install", "--locked", "--no-track", f"--jobs={determine_number_of_jobs(parallel=True)}"
        )
        if spec.satisfies("+debug"):
            cargo.add_default_arg("--debug")
        # Cargo would build inside the checkout, which may be read-only.
        cargo.add_default_env("CARGO_BUILD_TARGET_DIR", str(Path(self.stage.path, "target")))
        cargo("--path", str(self.checkout), "--root", prefix)
