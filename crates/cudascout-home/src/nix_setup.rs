//! The variables that `nix/setup-hook.sh` sets. They name only paths in the Nix store: a generated
//! `CUDA_HOME` would be in a temporary folder, whose path must not end up in a build's outputs.

use std::path::Path;

use cudascout_base::{Error, Result, Source, System};
use cudascout_engine::{Request, StoreName, nix};

use crate::host_compiler::FLAGS;

/// The variable in which cudascout's Nix setup hook passes the host compiler that the hook was
/// built with.
const HOOK_COMPILER: &str = "CUDASCOUT_NIX_CXX";

/// The variables for a Nix build or shell. Applying them a second time changes nothing.
pub struct NixSetup {
    system: System,
    /// Each variable to export, and its value.
    pub vars: Vec<(&'static str, String)>,
    /// The flags to add to `cmakeFlags`, which may be a string or a bash array.
    pub cmake_flags: Vec<String>,
    /// The CUDA inputs to propagate to the packages that depend on this one.
    propagated: Vec<String>,
    /// Progress messages for the build log.
    pub notes: Vec<String>,
    /// Problems that may make the build fail.
    pub warnings: Vec<String>,
}

impl NixSetup {
    /// Works out the variables from the build's inputs. If none of them is CUDA, that is only a
    /// warning.
    pub fn new(request: &Request) -> Result<Self> {
        let system = request.machine()?;
        if !nix::is_active(&system) {
            return Err(Error::not_found("this is not a Nix build or shell")
                .with_help("outside Nix, use `--shell bash`".to_owned()));
        }
        let (vars, cmake_flags, propagated, notes, warnings) = Default::default();
        let mut setup = Self { system, vars, cmake_flags, propagated, notes, warnings };

        let inputs = setup.inputs_of_one_major(request)?;
        let linked: Vec<_> =
            inputs.iter().filter(|input| !input.is_native).map(|input| &*input.path).collect();
        setup.propagated = linked.iter().map(|path| path_string(path)).collect();
        let named = setup.by_output_name(&linked);

        // CMake finds no toolkit unless nvcc's prefix is among the roots. Under `strictDeps`, nvcc
        // is a native input, so it is not among the linked ones.
        let compilers = inputs.iter().filter(|input| has_nvcc(&input.path));
        let compiler = compilers.min_by_key(|input| !input.is_native).map(|input| &*input.path);
        setup.set_roots(&linked, compiler);
        setup.notes.push("setting up the CUDA compilers".to_owned());
        if !setup.is_set("dontSetupCUDAToolkitCompilers") {
            setup.set_compilers(&named);
        }
        Ok(setup)
    }

    /// Returns the bash script that sets the variables and `cmakeFlags`.
    pub fn script(&self) -> Result<String> {
        let quote = |args: &[String]| {
            shlex::try_join(args.iter().map(String::as_str))
                .map_err(|error| Error::invalid(error.to_string()).caused_by(error))
        };
        let mut script = format!("cudascoutPropagatedInputs=({});\n", quote(&self.propagated)?);
        for (name, value) in &self.vars {
            script += &format!("export {name}={};\n", quote(std::slice::from_ref(value))?);
        }
        if !self.cmake_flags.is_empty() {
            let args = quote(&self.cmake_flags)?;
            let joined = quote(&[self.cmake_flags.join(" ")])?;
            script += &format!(
                "if [[ $(declare -p cmakeFlags 2>/dev/null) == 'declare -a'* ]]; \
                 then cmakeFlags+=({args}); \
                 else export cmakeFlags=\"${{cmakeFlags:+$cmakeFlags }}\"{joined}; fi;\n"
            );
        }
        Ok(script)
    }

    /// Returns the build's CUDA inputs, leaving out with a warning those of another CUDA major than
    /// the selected one.
    fn inputs_of_one_major(&mut self, request: &Request) -> Result<Vec<nix::Input>> {
        let survey = request.clone().for_compiling().survey()?;
        let selected = survey.toolkit().ok().map(|toolkit| toolkit.anchor());
        let anchor = selected
            .into_iter()
            .chain(survey.installations())
            .find(|installation| installation.source() == Source::Nix);
        let major = anchor.and_then(|anchor| anchor.cuda()).map(|release| release.major());

        let mut inputs = nix::inputs(&self.system);
        inputs.retain(|input| {
            let input_major = StoreName::of(&input.path).release.map(|release| release.major());
            let clash = major.zip(input_major).filter(|(selected, input)| selected != input);
            if let Some((selected_major, input_major)) = clash {
                let path = input.path.display();
                self.warnings.push(format!(
                    "{path} is left out: it is for CUDA {input_major}, not {selected_major}"
                ));
            }
            clash.is_none()
        });
        Ok(inputs)
    }

    /// Pairs each store path with its output's name, such as `cuda_cudart-lib`. If two have the
    /// same name, the later one wins.
    fn by_output_name<'a>(&mut self, paths: &[&'a Path]) -> Vec<(String, &'a Path)> {
        let mut named: Vec<(String, &Path)> = Vec::new();
        for path in paths {
            let StoreName { package, output, .. } = StoreName::of(path);
            let name = nix::marked_name(path).unwrap_or(format!("{package}-{output}"));
            self.trace(format!("{} is CUDA's {name}", path.display()));
            match named.iter_mut().find(|(known, _)| *known == name) {
                Some((_, earlier)) => {
                    let (first, second) = (earlier.display(), path.display());
                    self.warnings
                        .push(format!("both {first} and {second} are {name}; the second wins"));
                    *earlier = path;
                }
                None => named.push((name, path)),
            }
        }
        named
    }

    /// Sets `CUDAToolkit_ROOT` and `CUDAToolkit_INCLUDE_DIR`, as variables and as CMake flags.
    fn set_roots(&mut self, linked: &[&Path], compiler: Option<&Path>) {
        let includes =
            linked.iter().map(|path| path.join("include")).filter(|folder| folder.is_dir());
        // In a cross build, cudart propagates an nvcc that runs on the target. The native nvcc must
        // come before that one.
        let first =
            compiler.filter(|native| linked.iter().any(|other| other != native && has_nvcc(other)));
        let roots = first.into_iter().chain(linked.iter().copied()).chain(compiler);
        let lists = [
            (
                "CUDAToolkit_INCLUDE_DIR",
                includes.map(|folder| path_string(&folder)).collect::<Vec<_>>(),
            ),
            ("CUDAToolkit_ROOT", roots.map(path_string).collect()),
        ];
        for (name, folders) in lists {
            let list = self.extend(name, ";", folders);
            self.trace(format!("{name} is {list}"));
            // An empty value would keep CMake from searching.
            if !list.is_empty() {
                self.add_cmake_flag(name, &list);
            }
        }
    }

    fn set_compilers(&mut self, named: &[(String, &Path)]) {
        let of_shell = || Some(self.system.path_var("NIX_CC")?.join("bin/c++"));
        let default_compiler = self.system.path_var(HOOK_COMPILER).or_else(of_shell);
        let mut flags = Vec::new();
        if let Some(compiler) = self.system.path_var("CUDAHOSTCXX").or(default_compiler.clone()) {
            self.add_cmake_flag("CUDA_HOST_COMPILER", &path_string(&compiler));
            self.add_cmake_flag("CMAKE_CUDA_HOST_COMPILER", &path_string(&compiler));
            self.vars.push(("CUDAHOSTCXX", path_string(&compiler)));
            // A compiler that the user named is passed by its full path, because its folder may
            // contain other compilers.
            let is_default = default_compiler.as_ref() == Some(&compiler);
            let bindir =
                if is_default { compiler.parent().unwrap_or(&compiler) } else { &compiler };
            flags.push(format!("--compiler-bindir={}", bindir.display()));
        }
        // Without compression, code for many architectures can exceed 2 GB, at which linking fails.
        if !self.is_set("dontCompressFatbin") {
            flags.push("-Xfatbin=-compress-all".to_owned());
        }
        // CMake's test of the CUDA compiler ignores `CUDAToolkit_ROOT`, so it needs `-I` and `-L`
        // flags to find the runtime.
        if !self.is_set("nvccDontPrependCudartFlags") {
            flags.extend(self.runtime_flags(named));
        }
        self.extend(FLAGS, " ", flags);
    }

    fn runtime_flags(&mut self, named: &[(String, &Path)]) -> Vec<String> {
        let is_runtime = |(name, path): &&(String, &Path)| {
            name.starts_with("cuda_cudart") || path.join("include/cuda_runtime.h").exists()
        };
        if !named.iter().any(|output| is_runtime(&output)) {
            self.warnings
                .push("cudart is missing: add cudaPackages.cuda_cudart to buildInputs".to_owned());
        }
        let folders =
            |(_, path): &(String, &Path)| [("-I", path.join("include")), ("-L", path.join("lib"))];
        let folders =
            named.iter().filter(is_runtime).flat_map(folders).filter(|(_, folder)| folder.is_dir());
        folders.map(|(flag, folder)| flag.to_owned() + &path_string(&folder)).collect()
    }

    /// Appends to the list in the variable `name` the entries that it lacks, and returns the whole
    /// list.
    fn extend(&mut self, name: &'static str, separator: &str, entries: Vec<String>) -> String {
        let mut list = self.value(name);
        for entry in entries {
            if !list.split(separator).any(|known| known == entry) {
                list += if list.is_empty() { "" } else { separator };
                list += &entry;
            }
        }
        if !list.is_empty() {
            self.vars.push((name, list.clone()));
        }
        list
    }

    fn add_cmake_flag(&mut self, name: &str, value: &str) {
        let flag = format!("-D{name}={value}");
        if !self.value("cmakeFlags").split_whitespace().any(|known| known == flag) {
            self.cmake_flags.push(flag);
        }
    }

    fn trace(&mut self, line: String) {
        if self.value("NIX_DEBUG").trim().parse().is_ok_and(|level: u32| level >= 1) {
            self.notes.push(line);
        }
    }

    fn value(&self, name: &str) -> String {
        self.system.var(name).unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Returns whether a flag variable is set. As everywhere in nixpkgs, `0` counts as set.
    fn is_set(&self, name: &str) -> bool {
        self.system.var(name).is_some()
    }
}

fn has_nvcc(path: &Path) -> bool {
    path.join("bin/nvcc").exists()
}

/// Converts a path to a string. Nothing is lost, since Nix store paths are ASCII.
fn path_string(path: &Path) -> String {
    path.display().to_string()
}
