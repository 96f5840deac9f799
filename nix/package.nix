{ lib, rustPlatform }:
let
  manifest = (builtins.fromTOML (builtins.readFile ../Cargo.toml)).package;

  # Every profile depends on this package, so editing a document must not rebuild it.
  unread = "\\..*|.*\\.md|docs|flake\\..*|nix|result.*|spack|target|tests";
  isRead = path: type: dirOf path != toString ../. || builtins.match unread (baseNameOf path) == null;
in
rustPlatform.buildRustPackage {
  pname = manifest.name;
  inherit (manifest) version;

  src = builtins.path { name = "gpushim-source"; path = ../.; filter = isRead; };
  cargoLock.lockFile = ../Cargo.lock;

  # The tests need Debian's compilers. The flake's checks compile with nixpkgs' instead.
  doCheck = false;

  postInstall = ''
    mkdir -p $out/share/{bash-completion/completions,fish/vendor_completions.d,zsh/site-functions}
    $out/bin/gpushim completions bash > $out/share/bash-completion/completions/gpushim
    $out/bin/gpushim completions fish > $out/share/fish/vendor_completions.d/gpushim.fish
    $out/bin/gpushim completions zsh > $out/share/zsh/site-functions/_gpushim
    $out/bin/gpushim man -o $out/share/man/man1
  '';

  meta = {
    inherit (manifest) description;
    license = [ lib.licenses.mit lib.licenses.asl20 ];
    mainProgram = "gpushim";
    platforms = lib.platforms.linux;
  };
}
