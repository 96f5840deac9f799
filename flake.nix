{
  description = "Assemble one LLVM GPU toolchain from separate packages, and audit what each compile used";

  inputs.nixpkgs.url = "nixpkgs";

  outputs =
    { self, nixpkgs }:
    let
      systems = [ "x86_64-linux" "aarch64-linux" ];
      outputsFor = system: import ./nix/outputs.nix nixpkgs.legacyPackages.${system};
      perSystem =
        kind: builtins.listToAttrs (map (name: { inherit name; value = (outputsFor name).${kind}; }) systems);
    in
    {
      packages = perSystem "packages";
      apps = perSystem "apps";
      devShells = perSystem "devShells";
      checks = perSystem "checks";

      lib = import ./nix;
      overlays.default = final: prev: { gpushim = final.callPackage ./nix/package.nix { }; };
      templates.default = {
        path = ./nix/template;
        description = "HIP kernels, compiled and audited through a gpushim profile";
      };
    };
}
