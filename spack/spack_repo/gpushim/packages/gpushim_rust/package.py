# mypy: disable-error-code="import-not-found"
import platform

from spack.package import Executable, Package, Spec, license, version

RELEASE = "1.92.0"
MACHINE = platform.machine().replace("ppc64le", "powerpc64le")
SHA256 = {
    "aarch64": "c812028423c3d7dd7ba99f66101e9e1aa3f66eab44a1285f41c363825d49dca4",
    "powerpc64le": "e2fe00a3c91f21c52947ebf96b4da016c9def5ccfedd1c335f30746db58bbf35",
    "x86_64": "6e5efd6c25953b2732d4e6b1842512536650c68cf72a8b99a0fc566012dd6ca5",
}


class GpushimRust(Package):
    """The Rust project's own binaries, which build gpushim where Spack's `rust` is too old."""

    homepage = "https://www.rust-lang.org"
    url = f"https://static.rust-lang.org/dist/rust-{RELEASE}-{MACHINE}-unknown-linux-gnu.tar.gz"

    license("MIT OR Apache-2.0")

    if MACHINE in SHA256:
        version(RELEASE, sha256=SHA256[MACHINE], url=url)

    sanity_check_is_file = ["bin/cargo", "bin/rustc"]

    def install(self, spec: Spec, prefix: str) -> None:
        Executable("./install.sh")(f"--prefix={prefix}", "--without=rust-docs", "--disable-ldconfig")
