# The flake's outputs for one system. Only this file and package.nix name packages of nixpkgs' own.
pkgs:
let
  inherit (import ./.) mkProfile compile;

  gpushim = pkgs.callPackage ./package.nix { };

  # clr refers to the rest of ROCm's toolchain.
  hip = mkProfile {
    inherit pkgs gpushim;
    name = "gpushim-hip";
    packages = [ pkgs.rocmPackages.clr ];
    languages = [ "hip" ];
  };

  example = compile {
    profile = hip;
    sources = [ ./template/saxpy.hip ];
    offloadArchs = [ "gfx90a" ];
  };

  app = description: program: { type = "app"; inherit program; meta = { inherit description; }; };
  withRocm = outputs: if pkgs.stdenv.hostPlatform.system == "x86_64-linux" then outputs else { };
in
{
  packages = { inherit gpushim; default = gpushim; } // withRocm { inherit hip; };

  apps = { default = app gpushim.meta.description "${gpushim}/bin/gpushim"; } // withRocm {
    hip = app "Run a command with the HIP profile in front" "${hip}/bin/${hip.meta.mainProgram}";
    hipcc = app "The HIP profile's hipcc" "${hip}/bin/hipcc";
  };

  devShells = {
    default = pkgs.mkShell { packages = [ pkgs.cargo pkgs.clippy pkgs.rustc pkgs.rustfmt ]; };
  } // withRocm { hip = hip.shell; };

  checks = { inherit gpushim; } // withRocm { inherit hip example; };
}
