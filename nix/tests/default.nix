# A mock of nixpkgs, with CUDA 13.0 split into store paths as nixpkgs splits it. The arguments are
# the built cudascout command, a site-packages with NVIDIA's wheels, and a folder with cmake and
# ninja.
{
  command,
  wheels,
  tools,
}:
rec {
  bare =
    name: attributes: script:
    derivation (
      {
        inherit name;
        system = builtins.currentSystem;
        builder = "/bin/bash";
        args = [
          "-euc"
          # bash must outlive the last program: Nix kills a builder that closes its log early.
          "export PATH=/usr/bin:/bin\n${script}\nexit"
        ];
      }
      // attributes
    );

  mkDerivation =
    name: attributes: script:
    bare name ({ outputs = [ "out" ]; } // attributes) "source ${./setup.sh}\n${script}";

  # Like nixpkgs' compiler wrapper, this adds the include and library folders of the build's inputs.
  cc = bare "gcc-wrapper" { targetPrefix = ""; } ''
    mkdir -p $out/bin
    for name in gcc g++ c++; do
      printf '#!/bin/sh\nexec /usr/bin/%s "$@" $NIX_CFLAGS_COMPILE $NIX_LDFLAGS\n' $name >$out/bin/$name
      chmod +x $out/bin/$name
    done
  '';

  cudascout = import ../default.nix {
    cudaPackages.backendStdenv = { inherit cc; };
    lib.importTOML = file: builtins.fromTOML (builtins.readFile file);
    rustPlatform.buildRustPackage =
      package:
      bare "${package.pname}-${package.version}" { } "mkdir -p $out/bin; ln -s ${command} $out/bin/cudascout"
      // package.passthru;
    makeSetupHook =
      { name, substitutions }:
      file:
      bare name substitutions ''
        mkdir -p $out/nix-support
        cp --no-preserve=mode ${file} $out/nix-support/setup-hook
        for name in ${toString (builtins.attrNames substitutions)}; do
          sed -i "s|@$name@|''${!name}|g" $out/nix-support/setup-hook
        done
      '';
  };
  inherit (cudascout) hook;

  # A store path with the marker file by which nixpkgs identifies CUDA's outputs. `script` adds the
  # other files.
  marked =
    name: marker: script:
    bare name { } ''
      mkdir -p $out/nix-support
      printf '${marker}' >$out/nix-support/include-in-cudatoolkit-root
      cd $out
      ${script}
    '';

  # A CUDA output that contains the files of the named wheels that match `pattern`.
  output =
    name: wheelNames: pattern: script:
    marked "cuda13.0-${name}" "" ''
      for wheel in ${wheelNames}; do
        sed -n 's|^nvidia/cu13/\([^,]*\),.*|\1|p' ${wheels}/nvidia_$wheel-[0-9]*/RECORD
      done | grep -E '${pattern}' | (cd ${wheels}/nvidia/cu13 && xargs cp --parents -t $out)
      for library in $(find . -name '*.so.13'); do ln -s ''${library##*/} ''${library%.13}; done
      ${script}
    '';
  propagate = inputs: "echo ${toString inputs} >nix-support/propagated-build-inputs";

  nvcc = output "cuda_nvcc-13.0.88" "cuda_nvcc nvvm" "^(bin|nvvm|include)/" ''
    sed -i 's/$(_TARGET_SIZE_)//g; /cccl/d' bin/nvcc.profile
  '';
  crt = output "cuda_crt-13.0.88" "cuda_crt" "." "";
  cudart = output "cuda_cudart-13.0.96" "cuda_runtime" "." (propagate [ crt ]);
  nvfatbin = marked "cuda13.0-libnvfatbin-13.0.85-dev" "" (propagate [
    (output "libnvfatbin-13.0.85-include" "nvfatbin" "^include/" "")
    (output "libnvfatbin-13.0.85-lib" "nvfatbin" "^lib/" "")
  ]);

  cmakeProject =
    attributes:
    mkDerivation "project" attributes ''
      PATH=$PATH:${tools}
      runHook preConfigure
      cmake -G Ninja -S ${./project} -B build $cmakeFlags -DCMAKE_INSTALL_PREFIX=$out
      cmake --build build --target install
      runHook postFixup
      if grep -r "$NIX_BUILD_TOP" $out; then exit 1; fi
    '';
}
