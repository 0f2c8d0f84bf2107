//! Checks packages that compile kernels at run time, such as Triton: each must find its compilers,
//! headers and libraries in the places where it looks.

use std::path::{Path, PathBuf};

use cudascout_base::{Os, System, Version, files};
use cudascout_binary::{Binary, Loader};
use cudascout_catalog::compat::{self, Support};
use cudascout_catalog::{self as catalog, CompileNeed, Kind, RuntimeCompiler};
use cudascout_engine::{Request, Toolkit};

use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::packages::Torch;
use crate::python::Distribution;
use crate::severity::Severity;

pub fn check(machine: &Machine) -> Vec<Finding> {
    let mut findings = Vec::new();
    for package in machine.distributions() {
        let Some(compiler) = catalog::runtime_compiler(&package.name) else { continue };
        if machine.system.target().os() != Os::Linux {
            findings.push(
                Code::Unchecked
                    .info(
                        "this package compiles kernels at run time, and the tools that it needs \
                         are checked only on Linux",
                    )
                    .in_package(&package.name),
            );
            continue;
        }
        let search = Search { machine, package, compiler, system: machine.as_seen_by_python() };
        let is_prebuilt =
            compiler.prebuilt.is_some_and(|name| machine.distribution(name).is_some());
        // A package that is only another's dependency may never be used.
        let max_severity = if is_prebuilt {
            Severity::Info
        } else if compiler.is_optional || machine.is_dependency(package) {
            Severity::Warning
        } else {
            Severity::Error
        };
        let torch_note =
            if package.name.ends_with("triton") && machine.distribution("torch").is_some() {
                ", which `torch.compile` uses,"
            } else {
                ""
            };
        for (fault, fix) in search.faults() {
            let finding = Code::RuntimeCompileFails
                .error(format!("{}{torch_note} compiles at first use, and {fault}", package.name));
            findings.push(Finding {
                package: Some(package.name.clone()),
                ..finding.fix(fix).at_most(max_severity)
            });
        }
    }
    findings
}

/// A problem and its fix. The text completes "PACKAGE compiles at first use, and ...".
type Fault = (String, Fix);

/// Repeats one package's search for the tools and files that it compiles with.
struct Search<'a> {
    machine: &'a Machine,
    package: &'a Distribution,
    compiler: &'static RuntimeCompiler,
    /// The system with the environment variables that the package's Python process would have.
    system: System,
}

impl Search<'_> {
    fn faults(&self) -> Vec<Fault> {
        let mut faults = Vec::new();
        let mut home = self.cuda_home();
        for need in self.compiler.needs {
            let in_home = |fault: &dyn Fn(&Path) -> Option<String>| {
                Some((fault(home.as_deref()?)?, self.fix_with_toolkit()))
            };
            let fault = match *need {
                CompileNeed::Compiler { variable, names } => self.host_compiler(variable, names),
                CompileNeed::Ninja => self.system.programs("ninja").next().is_none().then(|| {
                    (
                        "finds no ninja on PATH".to_owned(),
                        Fix::InstallWheels(vec!["ninja".to_owned()]),
                    )
                }),
                CompileNeed::PythonHeader => self.python_header(),
                CompileNeed::TritonDriver => self.driver_for_triton(),
                CompileNeed::Nvcc { variable, oldest } => {
                    let fault = self.nvcc(home.as_deref(), variable, Version::new(&oldest));
                    // If the toolkit's nvcc is unusable, its other missing files are not reported.
                    if fault.is_some() {
                        home = None;
                    }
                    fault.map(|fault| (fault, self.fix_with_toolkit()))
                }
                CompileNeed::Tool(name) => in_home(&|home| {
                    (self.runs_tool(name) && !home.join("bin").join(name).exists())
                        .then(|| format!("runs {name}, which {} lacks", home.display()))
                }),
                CompileNeed::Header { file, .. } => in_home(&|home| {
                    (!self.has_header(home, file))
                        .then(|| format!("includes {file}, which {} lacks", home.display()))
                }),
                CompileNeed::Link(name, folders) => in_home(&|home| {
                    let mut toolkit_folders =
                        Vec::from_iter(folders.iter().map(|folder| files::join(home, folder)));
                    // Before 2.1, PyTorch's extension builder did not look in `lib`, where conda
                    // keeps the libraries.
                    if Torch::installed(self.machine)
                        .is_some_and(|torch| torch.version < Version::new(&[2, 1]))
                    {
                        toolkit_folders.retain(|folder| !folder.ends_with("lib"));
                    }
                    (!self.can_link(name, &toolkit_folders)).then(|| {
                        format!(
                            "links with -l{name}, and finds no lib{name}.so in {} or elsewhere",
                            toolkit_folders[toolkit_folders.len() - 1].display()
                        )
                    })
                }),
            };
            faults.extend(fault);
        }
        faults
    }

    /// Returns the toolkit folder that the package would use: `CUDA_HOME`, `CUDA_PATH`, the toolkit
    /// of the nvcc on `PATH`, or `/usr/local/cuda`.
    fn cuda_home(&self) -> Option<PathBuf> {
        let named = ["CUDA_HOME", "CUDA_PATH"].iter().find_map(|name| self.system.path_var(name));
        let above_nvcc =
            || Some(self.system.programs("nvcc").next()?.parent()?.parent()?.to_owned());
        named
            .or_else(above_nvcc)
            .or(Some(self.system.under_sysroot("/usr/local/cuda")).filter(|home| home.exists()))
    }

    /// Returns what is wrong with the nvcc that the package would run, if anything. `variable` may
    /// name that nvcc, and `oldest` is the oldest release that the package accepts.
    fn nvcc(&self, home: Option<&Path>, variable: Option<&str>, oldest: Version) -> Option<String> {
        let Some(home) = home else {
            return Some(
                "finds no nvcc: it looks in CUDA_HOME, CUDA_PATH, PATH and /usr/local/cuda"
                    .to_owned(),
            );
        };
        let nvcc = variable
            .and_then(|name| self.system.on_path(&self.system.path_var(name)?))
            .unwrap_or(home.join("bin/nvcc"));
        if !nvcc.exists() {
            return Some(format!("uses {}, which does not exist", nvcc.display()));
        }
        let without_variables = System::new(self.system.host()).with_target(self.system.target());
        let toolkit = Request::new().system(without_variables).toolkit(&nvcc).find().ok()?;
        let release =
            toolkit.tool("nvcc").ok().and_then(|nvcc| nvcc.own_release()).or(toolkit.cuda())?;
        let uses_nvcc = format!("uses {}, which is for CUDA {release}", nvcc.display());
        let torch_cuda = Torch::installed(self.machine).and_then(|torch| torch.cuda);
        let unsupported_gpu = self.machine.hardware.gpus.iter().find(|gpu| {
            compat::support(release, gpu.number).is_some_and(|support| support != Support::Full)
        });
        match (
            torch_cuda.filter(|torch_cuda| torch_cuda.major() != release.major()),
            unsupported_gpu,
        ) {
            (Some(torch_cuda), _) => {
                Some(format!("{uses_nvcc}, while torch is for CUDA {torch_cuda}"))
            }
            (_, Some(gpu)) => Some(format!("{uses_nvcc}, and cannot build for {gpu}")),
            _ => (release < oldest)
                .then(|| format!("{uses_nvcc}, but the package needs CUDA {oldest} or later")),
        }
    }

    /// Returns the fix that installs what the package needs into the selected toolkit, and makes
    /// the Python environment use that toolkit.
    fn fix_with_toolkit(&self) -> Fix {
        let toolkit = self.machine.survey.toolkit().ok().map(Toolkit::for_building);
        let lacks = |kind, name| {
            toolkit
                .as_ref()
                .is_none_or(|toolkit| toolkit.pick(catalog::entry(kind, name)).is_none())
        };
        let lacking = self.compiler.needs.iter().filter_map(|need| match *need {
            CompileNeed::Tool(name) => {
                (self.runs_tool(name) && lacks(Kind::Tool, name)).then_some(name)
            }
            CompileNeed::Header { component, .. } => {
                lacks(Kind::Header, component).then_some(component)
            }
            _ => None,
        });
        let lacking = Vec::from_iter(lacking);
        let install = (lacks(Kind::Tool, "nvcc") || !lacking.is_empty())
            .then(|| Fix::complete_toolkit(self.machine, lacking));
        let attach = Fix::attach(self.machine);
        Fix::merged(install.into_iter().chain([attach.clone()])).unwrap_or(attach)
    }

    /// Returns whether one of the package's libraries has the tool's name among its strings, which
    /// is taken to mean that it runs the tool.
    fn runs_tool(&self, tool: &str) -> bool {
        let mentions_tool = |library: &PathBuf| {
            Binary::open(library).is_ok_and(|library| !library.words_with(tool).is_empty())
        };
        self.package.libraries().iter().any(mentions_tool)
    }

    fn has_header(&self, home: &Path, file: &str) -> bool {
        let targets = files::names(&home.join("targets"), |_| true).unwrap_or_default();
        let toolkit_folders = targets
            .iter()
            .map(|target| home.join("targets").join(target).join("include"))
            .chain([home.join("include")]);
        let listed = ["CPATH", "CPLUS_INCLUDE_PATH"]
            .into_iter()
            .flat_map(|name| self.system.search_path(name));
        let system_folders =
            ["/usr/local/include", "/usr/include"].map(|folder| self.system.under_sysroot(folder));
        toolkit_folders.chain(listed).chain(system_folders).any(|folder| folder.join(file).exists())
    }

    /// Returns whether the linker would find a library for `-lNAME`, with `folders` as its `-L`
    /// options. conda's linker also searches its environment's `lib`.
    fn can_link(&self, name: &str, folders: &[PathBuf]) -> bool {
        let loader = Loader::new(&self.system);
        let defaults = loader
            .default_folders()
            .map(|folder| folder.path)
            .chain([self.system.under_sysroot("/usr/local/lib")]);
        let conda_lib = self
            .machine
            .conda_environment()
            .map(|prefix| prefix.join("lib"))
            .filter(|_| self.system.has_var("CONDA_BUILD_SYSROOT"));
        let mut all = folders
            .iter()
            .cloned()
            .chain(self.system.search_path("LIBRARY_PATH"))
            .chain(defaults)
            .chain(conda_lib);
        all.any(|folder| self.system.real_path(&folder.join(format!("lib{name}.so"))).is_ok())
    }

    fn host_compiler(&self, variable: &'static str, names: &[&str]) -> Option<Fault> {
        if let Some(named) = self.system.text_var(variable) {
            let program = Path::new(named.split_whitespace().next()?);
            let is_found = self.system.on_path(program).is_some_and(|path| path.exists());
            return (!is_found).then(|| {
                (
                    format!("{variable} names {named}, which does not exist"),
                    Fix::Unset(vec![variable]),
                )
            });
        }
        if names.iter().any(|name| self.system.programs(name).next().is_some()) {
            return None;
        }
        let (language, conda, debian) =
            if names[0] == "c++" { ("C++", "gxx", "g++") } else { ("C", "gcc", "gcc") };
        let fix = match self.machine.conda_python() {
            Some(_) => Fix::InstallConda(vec![conda.to_owned()]),
            None => Fix::Advice(format!(
                "install a compiler, as with `apt install {debian}`, or name it in {variable}"
            )),
        };
        Some((
            format!(
                "finds no {language} compiler: it looks at {variable}, and for {} on PATH",
                names.join(" or ")
            ),
            fix,
        ))
    }

    /// Reports a missing `Python.h`. A virtual environment uses the headers of the Python
    /// installation that it was made from.
    fn python_header(&self) -> Option<Fault> {
        let python = self.machine.python.as_ref()?;
        let (version, real) =
            (python.version?.release(), self.system.real_path(&python.interpreter()).ok()?);
        let base = real.parent()?.parent()?;
        // If the interpreter was copied into the environment, its installation cannot be found.
        if !base.join("lib").join(format!("python{version}/os.py")).exists() {
            return None;
        }
        let include = base.join("include").join(format!("python{version}"));
        let listed =
            ["CPATH", "C_INCLUDE_PATH"].into_iter().flat_map(|name| self.system.search_path(name));
        if listed.chain([include.clone()]).any(|folder| folder.join("Python.h").exists()) {
            return None;
        }
        let advice = format!("install Python's headers, as with `apt install python{version}-dev`");
        Some((format!("includes Python.h, which {} lacks", include.display()), Fix::Advice(advice)))
    }

    /// Reports if Triton would not find the driver's library, or could not link against it.
    ///
    /// Triton looks the driver up in `ld.so.cache`. Whether it also reads `LD_LIBRARY_PATH`, and
    /// which name it links by, depend on its version, so its source is searched for both.
    fn driver_for_triton(&self) -> Option<Fault> {
        const VARIABLE: &str = "TRITON_LIBCUDA_PATH";
        let driver = self.machine.driver.as_ref()?.path();
        let sources = ["triton/backends/nvidia/driver.py", "triton/common/build.py"]
            .map(|file| files::read_text(&self.package.path_of(file)));
        let source =
            sources.into_iter().flatten().find(|source| source.contains("def libcuda_dirs"))?;
        let reads_variable = source.contains(VARIABLE) || source.contains("libcuda_path");
        let named = self.system.path_var(VARIABLE).filter(|_| reads_variable);
        let reads_library_path = source.contains("LD_LIBRARY_PATH");

        let mut folders = Vec::from_iter(named.or_else(|| {
            Some(Loader::new(&self.system).in_cache("libcuda.so.1")?.parent()?.to_owned())
        }));
        if folders.is_empty() && reads_library_path {
            folders = self.system.search_path("LD_LIBRARY_PATH");
            folders.retain(|folder| folder.join("libcuda.so.1").exists());
        }
        let folder = driver.parent()?;
        if folders.is_empty() {
            let fix = if reads_library_path {
                Fix::Set(VARIABLE, folder.into())
            } else {
                Fix::Advice(format!("run `sudo ldconfig {}`, or upgrade Triton", folder.display()))
            };
            return Some((
                format!(
                    "asks the loader's cache (`ldconfig -p`) for the driver, which does not list \
                     {}",
                    driver.display()
                ),
                fix,
            ));
        }
        let links_by_soname = source.contains("['libcuda.so.1']");
        (!links_by_soname && !self.can_link("cuda", &folders)).then(|| {
            (
                format!(
                    "links with -lcuda, and finds no libcuda.so in {} or elsewhere",
                    folders[0].display()
                ),
                Fix::attach(self.machine),
            )
        })
    }
}
