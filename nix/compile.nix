# One derivation for each source and architecture, so that Nix can spread and cache them singly.
{
  profile,
  sources,
  name ? "code-objects",
  offloadArchs ? profile.offloadArchs,
  includeDirs ? [ ],
  libraries ? [ ],
  flags ? [ ],
}:
let
  inherit (builtins) attrValues concatMap concatStringsSep filter head isString length listToAttrs match;

  storeName = text: concatStringsSep "_" (filter isString (builtins.split "[^A-Za-z0-9+._-]+" text));
  fileName = source: builtins.unsafeDiscardStringContext (baseNameOf source);
  stem = source: head (match "(.*)\\.[^.]*" (fileName source));
  # A file is imported alone, so that editing its neighbours does not rebuild it.
  imported =
    path: if builtins.isPath path then builtins.path { inherit path; name = "source"; } else "${path}";

  # Without the mark, newer releases of Nix build `out` when they are asked for `audit`.
  audited =
    script: attributes:
    let
      result = profile.runScript script (attributes // { outputs = [ "out" "audit" ]; });
    in
    result // { audit = result.audit // { outputSpecified = true; }; };

  # The user's files are copied out of the store, where the audit would count them as packages.
  compileOne = source: arch: audited ''
    cp "$source" "./$file"
    for index in "''${!includeDirs[@]}"; do
      cp -rL "''${includeDirs[index]}" ".include-$index"
      flags+=("-I.include-$index")
    done
    gpushim compile -p "$profile" "./$file" -o .code-object --offload-arch "$arch" -- "''${flags[@]}"
    gpushim audit .code-object --format json --reproducible > "''${outputs[audit]}"
    mv .code-object "$out"
  '' {
    name = storeName "kernel-${stem source}-${arch}.co";
    inherit arch;
    profile = "${profile}";
    source = imported source;
    file = fileName source;
    includeDirs = map imported includeDirs;
    flags = flags ++ concatMap (library: [ "-isystem" "${library.dev or library}/include" ]) libraries;
  };

  byName = nameOf: valueOf: items: listToAttrs (map (item: { name = nameOf item; value = valueOf item; }) items);
  objects = byName stem (source: byName (arch: arch) (compileOne source) offloadArchs) sources;
  everyObject = f: concatMap (source: map (arch: f (stem source) arch) offloadArchs) sources;

  collected = audited ''
    for index in "''${!places[@]}"; do
      place=''${places[index]}
      mkdir -p "$out/''${place%/*}" "''${outputs[audit]}/''${place%/*}"
      ln -s "''${codeObjects[index]}" "$out/$place.co"
      ln -s "''${audits[index]}" "''${outputs[audit]}/$place.json"
    done
  '' {
    inherit name;
    places = everyObject (stem: arch: "${arch}/${stem}");
    codeObjects = everyObject (stem: arch: "${objects.${stem}.${arch}}");
    audits = everyObject (stem: arch: "${objects.${stem}.${arch}.audit}");
    preferLocalBuild = true;
  };
in
if offloadArchs == [ ] then
  throw "gpushim: no architecture; set offloadArchs here or in the profile"
else if sources == [ ] || builtins.any (source: match ".+\\.[^.]+" (fileName source) == null) sources then
  throw "gpushim: sources must be one or more files, each with an extension that gives its language"
else if length (attrValues objects) != length sources then
  throw "gpushim: two of these sources would have one output name: ${toString (map fileName sources)}"
else
  collected // { inherit objects; }
