{
  description = "HIP kernels, compiled and audited through a gpushim profile";

  # Set this to where you keep gpushim, or run `nix flake lock --override-input gpushim LOCATION`.
  inputs.gpushim.url = "gpushim";
  inputs.nixpkgs.follows = "gpushim/nixpkgs";

  outputs =
    { self, gpushim, nixpkgs }:
    let
      system = "x86_64-linux";
      pkgs = nixpkgs.legacyPackages.${system};

      profile = gpushim.lib.mkProfile {
        inherit pkgs;
        packages = [ pkgs.rocmPackages.clr ];
        languages = [ "hip" ];
        offloadArchs = [ "gfx90a" ];
      };

      kernels = gpushim.lib.compile {
        inherit profile;
        sources = [ ./saxpy.hip ];
        offloadArchs = [ "gfx90a" "gfx1030" ];
      };
    in
    {
      packages.${system} = { inherit profile; default = kernels; };
      devShells.${system}.default = profile.shell;
    };
}
