# The library, with or without flakes. docs/nix.md describes each argument.
{
  mkProfile = import ./profile.nix;
  compile = import ./compile.nix;
}
