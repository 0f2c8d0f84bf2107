# pkgs.callPackage ./nix { } gives the command, with the setup hook as its attribute `hook`.
{
  lib,
  rustPlatform,
  makeSetupHook,
  cudaPackages,
  # The C++ compiler that nvcc hands host code to.
  cc ? cudaPackages.backendStdenv.cc,
}:
let
  cudascout = rustPlatform.buildRustPackage {
    pname = "cudascout";
    inherit ((lib.importTOML ../Cargo.toml).workspace.package) version;
    src = lib.fileset.toSource {
      root = ../.;
      fileset = lib.fileset.unions [
        ../Cargo.toml
        ../Cargo.lock
        ../crates
        ../xtask
      ];
    };
    cargoLock.lockFile = ../Cargo.lock;
    cargoBuildFlags = [ "--package=cudascout-cli" ];
    # The tests need a machine with /usr/bin.
    doCheck = false;
    passthru = { inherit hook; };
    meta = {
      description = "Find the CUDA on a machine, and make builds use one set of its parts";
      license = [
        lib.licenses.mit
        lib.licenses.asl20
      ];
      mainProgram = "cudascout";
      platforms = lib.platforms.linux;
    };
  };

  hook = makeSetupHook {
    name = "cudascout-setup-hook";
    substitutions = {
      cudascout = "${cudascout}/bin/cudascout";
      ccFullPath = "${cc}/bin/${cc.targetPrefix}c++";
      setupCudaHook = placeholder "out";
    };
  } ./setup-hook.sh;
in
cudascout
