# A derivation that runs a bash script with gpushim on PATH. It needs no stdenv, and its attributes
# reach the script as variables and arrays, so no name or flag is ever parsed as shell.
{ pkgs, gpushim }:
script: attributes:
derivation (
  {
    inherit (pkgs.stdenv.hostPlatform) system;
    builder = "${pkgs.bash}/bin/bash";
    args = [ "-euc" ''source .attrs.sh; export PATH=$tools HOME=$PWD/.home; out=''${outputs[out]}; ${script}'' ];
    tools = "${gpushim}/bin:${pkgs.coreutils}/bin";
    __structuredAttrs = true;
  }
  // attributes
)
