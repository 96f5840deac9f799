//! A changed profile rebuilds and an unchanged one does not, under make, ninja, ccache and sccache.

use std::fs;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::remove_old_generations;
use crate::support::components::need;
use crate::support::oracles::{readelf, section};
use crate::support::profiles;
use crate::support::small::Small;
use crate::support::workspace::{Run, Workspace, assert_mentions};

/// Its code is a constant that a device library defines, and that no depfile lists.
const SOURCE: &str = "#include <stddef.h>
extern __attribute__((constant)) int __oclc_ISA_version;
extern \"C\" __attribute__((global)) void isa(int *x) { *x = __oclc_ISA_version; }
";
const COMPILE: &str = ".gpushim/bin/clang++ -x hip -O1 -nogpuinc --cuda-device-only --no-gpu-bundle-output \
                       -MD -MF isa.d -c isa.cpp -o isa.o";

fn project() -> Small {
    need(&["/usr/bin/ninja", "/usr/bin/ccache", "/usr/bin/sccache"]);
    let small = Small::assembled();
    small.workspace.write("isa.cpp", SOURCE);
    small
}

fn change_device_libraries(small: &Small) {
    fs::copy(small.libs.join("oclc_isa_version_908.bc"), small.libs.join("oclc_isa_version_90a.bc")).unwrap();
    small.assemble("gfx90a").succeeds();
}

fn code(small: &Small) -> Vec<u8> {
    fs::read(section(&small.workspace, "isa.o", ".text")).unwrap()
}

/// `compiles` builds, and says whether that ran the compiler. It is never given `gpushim env`.
fn check_rebuilds(small: &Small, compiles: impl Fn() -> bool) {
    assert!(compiles());
    let before = code(small);
    small.assemble("gfx90a").succeeds();
    assert!(!compiles());
    change_device_libraries(small);
    remove_old_generations(&small.workspace);
    assert!(compiles());
    assert_ne!(code(small), before);
    assert!(!compiles());
}

#[apply(test!)]
fn make_rebuilds_when_the_device_libraries_change() {
    let small = project();
    small.workspace.write("Makefile", format!("isa.o: isa.cpp\n\t{COMPILE}\n-include isa.d\n"));
    check_rebuilds(&small, || small.workspace.command("make").succeeds().contains("clang++"));
}

#[apply(test!)]
fn ninja_and_ccache_rebuild_when_the_device_libraries_change() {
    let small = project();
    let rules = format!(
        "rule hip\n  command = ccache {COMPILE}\n  depfile = isa.d\n  deps = gcc\nbuild isa.o: hip isa.cpp\n"
    );
    small.workspace.write("build.ninja", rules);
    let ninja = || !small.workspace.command("ninja").succeeds().contains("no work to do");
    check_rebuilds(&small, ninja);

    // As in CI: a fresh profile and build directory, with the cache kept.
    for made in ["isa.o", ".gpushim"] {
        fs::remove_file(small.workspace.path(made)).unwrap();
    }
    fs::remove_dir_all(small.workspace.path(".gpushim-generations")).unwrap();
    small.assemble("gfx90a").succeeds();
    assert!(ninja());
    let counts = small.workspace.command("ccache").arg("--print-stats").succeeds();
    let count = |name: &str| -> u32 {
        counts.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().parse().unwrap()
    };
    assert_eq!((count("cache_miss"), count("direct_cache_hit") + count("preprocessed_cache_hit")), (2, 1));
    let audit = small.workspace.gpushim(["audit", "--format=json", "isa.o"]).json();
    assert_eq!(audit["complete"], true);
    assert_mentions(&audit.to_string(), &["oclc_isa_version_90a.bc"]);
}

#[apply(test!)]
fn ccache_tells_profiles_apart_where_all_times_are_equal() {
    let small = project();
    let compile = || {
        let script = format!("touch -d @1 .gpushim/bin/clang++; ccache {COMPILE}");
        small.workspace.command("sh").args(["-ec", &script]).succeeds();
        code(&small)
    };
    let before = compile();
    change_device_libraries(&small);
    assert_ne!(compile(), before);
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Debian's sccache is too old for HIP, so this is C for the profile's default GPU.
#[apply(test!)]
fn a_running_sccache_server_notices_the_new_profile() {
    let small = project();
    let workspace = &small.workspace;
    workspace.write("one.c", "int one(void) { return 1; }\n");
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let sccache = || -> Command {
        let mut command = workspace.command("sccache");
        command.env("SCCACHE_SERVER_PORT", &port).env("SCCACHE_IDLE_TIMEOUT", "120");
        command
    };
    let mut server = sccache();
    server
        .env("SCCACHE_START_SERVER", "1")
        .env("SCCACHE_NO_DAEMON", "1")
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut server = Server(server.spawn().unwrap());
    while std::net::TcpStream::connect(format!("127.0.0.1:{port}")).is_err() {
        assert!(server.0.try_wait().unwrap().is_none(), "sccache did not start");
        std::thread::sleep(Duration::from_millis(50));
    }
    for (arch, hits) in [("gfx90a", 0), ("gfx90a", 1), ("gfx908", 1)] {
        small.assemble(arch).succeeds();
        let mut compile = sccache();
        compile.arg(workspace.path(".gpushim/bin/clang"));
        compile.args(["--target=amdgcn-amd-amdhsa", "-c", "one.c", "-o", "one.o"]).succeeds();
        assert_eq!(readelf(workspace, "one.o")["arch"], arch);
        let counts = sccache().args(["--show-stats", "--stats-format=json"]).json();
        assert_eq!(counts["stats"]["cache_hits"]["counts"]["C/C++"].as_u64().unwrap_or(0), hits);
    }
}

#[apply(test!)]
fn every_way_to_ask_for_dependencies_names_the_lock_and_no_generation() {
    let profile = profiles::debian();
    let workspace = Workspace::new();
    workspace.write("a.c", "#include <hip/hip_version.h>\n");
    let lock = profile.join("gpushim.lock");
    for script in [
        "clang -M a.c",
        "clang -M a.c -o rules; cat rules",
        "clang -MD -MP -c a.c; cat a.d",
        "clang -Wp,-MD,deps -c a.c; cat deps",
        "clang -MD -MF deps -E a.c >/dev/null; cat deps",
        "clang -MD -MF failed -c -DHIP_VERSION_MAJOR -Werror -Wsystem-headers a.c || cat failed",
        "hipcc -M -x hip -nogpuinc a.c",
    ] {
        let rules = super::through(&workspace, &profile, &["sh", "-ec", script]).succeeds();
        assert_mentions(&rules, &[" /usr/include/hip/hip_version.h", lock.to_str().unwrap()]);
        assert!(!rules.contains("generations"), "{script}\n{rules}");
        workspace.write("Makefile", rules);
        workspace.command("make").args(["-n", "a.o"]).succeeds();
    }
}
