#!/usr/bin/env bash
# Installs gpushim in both ways that users do, from the packaged crate and from a git URL (the
# last commit), and has each installation do the main job away from the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD

# Debug builds in the usual target directory compile gpushim alone, not its dependencies again.
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR CARGO_INCREMENTAL=0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

install_into() {
    cargo install --quiet --debug --locked --root "$scratch/$1" "${@:2}"
}

do_the_main_job() {
    local root=$scratch/$1
    [[ $(cd "$root/bin" && echo *) == "gpushim gpushim-shim" ]]
    mkdir "$root/project"
    cp "$checkout/examples/saxpy.hip" "$root/project"
    # shellcheck disable=SC2016  # The inner shell expands them.
    env -i -C "$root/project" HOME="$root" PATH="$root/bin:/usr/bin:/bin" bash -euo pipefail -c '
        gpushim assemble --offload-arch gfx90a --lang hip >/dev/null
        gpushim compile saxpy.hip -o saxpy.co
        .gpushim/bin/clang++ -c saxpy.hip -o saxpy.o
        for output in saxpy.co saxpy.o; do
            gpushim inspect --json "$output" |
                jq --exit-status ".code_objects[0] | .arch == \"gfx90a\" and (.kernels | length > 0)" >/dev/null
        done
    '
    echo "gpushim installed from the $1 compiles for gfx90a"
}

cargo package --quiet --locked --no-verify --allow-dirty
version=$(cargo pkgid | sed 's/.*[#@]//')
tar -xf "$CARGO_TARGET_DIR/package/gpushim-$version.crate" -C "$scratch"
install_into crate --path "$scratch/gpushim-$version"
rm -r "$scratch/gpushim-$version"
do_the_main_job crate

install_into repository --git "file://$checkout" gpushim
do_the_main_job repository
