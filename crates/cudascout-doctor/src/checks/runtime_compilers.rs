//! Whether the packages that compile while they run will find what they need, where they look for it.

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
                    .info("what it needs to compile is checked only on Linux")
                    .in_package(&package.name),
            );
            continue;
        }
        let search = Search { machine, package, compiler, system: machine.as_seen_by_python() };
        let is_prebuilt =
            compiler.prebuilt.is_some_and(|name| machine.distribution(name).is_some());
        // A package that another has brought may never be used.
        let worst = if is_prebuilt {
            Severity::Info
        } else if compiler.is_optional || machine.is_brought(package) {
            Severity::Warning
        } else {
            Severity::Error
        };
        let user = if package.name.ends_with("triton") && machine.distribution("torch").is_some() {
            ", which `torch.compile` uses,"
        } else {
            ""
        };
        for (fault, fix) in search.faults() {
            let finding = Code::RuntimeCompileFails
                .error(format!("{}{user} compiles at first use, and {fault}", package.name));
            findings.push(Finding {
                package: Some(package.name.clone()),
                ..finding.fix(fix).at_most(worst)
            });
        }
    }
    findings
}

/// What is wrong, as the end of a sentence, and what mends it.
type Fault = (String, Fix);

/// One package's search for what it needs.
struct Search<'a> {
    machine: &'a Machine,
    package: &'a Distribution,
    compiler: &'static RuntimeCompiler,
    /// With the variables that its process has.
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
                    // What else a wrong toolkit lacks is beside the point.
                    home.take_if(|_| fault.is_some());
                    fault.map(|fault| (fault, self.fix_with_toolkit()))
                }
                CompileNeed::Tool(name) => in_home(&|home| {
                    (self.runs(name) && !home.join("bin").join(name).exists())
                        .then(|| format!("runs {name}, which {} lacks", home.display()))
                }),
                CompileNeed::Header { file, .. } => in_home(&|home| {
                    (!self.has_header(home, file))
                        .then(|| format!("includes {file}, which {} lacks", home.display()))
                }),
                CompileNeed::Link(name, folders) => in_home(&|home| {
                    let mut own =
                        Vec::from_iter(folders.iter().map(|folder| files::join(home, folder)));
                    // PyTorch's builder has looked in `lib`, where conda has the libraries, only since 2.1.
                    if Torch::installed(self.machine)
                        .is_some_and(|torch| torch.version < Version::new(&[2, 1]))
                    {
                        own.retain(|folder| !folder.ends_with("lib"));
                    }
                    (!self.can_link(name, &own)).then(|| {
                        format!(
                            "links with -l{name}, and finds no lib{name}.so in {} or elsewhere",
                            own[own.len() - 1].display()
                        )
                    })
                }),
            };
            faults.extend(fault);
        }
        faults
    }

    fn cuda_home(&self) -> Option<PathBuf> {
        let named = ["CUDA_HOME", "CUDA_PATH"].iter().find_map(|name| self.system.path_var(name));
        let above_nvcc =
            || Some(self.system.programs("nvcc").next()?.parent()?.parent()?.to_owned());
        named
            .or_else(above_nvcc)
            .or(Some(self.system.rooted("/usr/local/cuda")).filter(|home| home.exists()))
    }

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
            return Some(format!("takes {}, which does not exist", nvcc.display()));
        }
        let alone = System::new(self.system.host()).with_target(self.system.target());
        let toolkit = Request::new().system(alone).toolkit(&nvcc).find().ok()?;
        let release =
            toolkit.tool("nvcc").ok().and_then(|nvcc| nvcc.own_release()).or(toolkit.cuda())?;
        let takes = format!("takes {}, which is of CUDA {release}", nvcc.display());
        let torchs = Torch::installed(self.machine).and_then(|torch| torch.cuda);
        let unserved = self.machine.hardware.gpus.iter().find(|gpu| {
            compat::support(release, gpu.number).is_some_and(|support| support != Support::Full)
        });
        match (torchs.filter(|torchs| torchs.major() != release.major()), unserved) {
            (Some(torchs), _) => Some(format!("{takes}, while torch is for CUDA {torchs}")),
            (_, Some(gpu)) => Some(format!("{takes}, and cannot build for {gpu}")),
            _ => (release < oldest).then(|| format!("{takes}, and it needs {oldest} or later")),
        }
    }

    /// Gives the selected toolkit all that the package needs, and makes its Python see that.
    fn fix_with_toolkit(&self) -> Fix {
        let toolkit = self.machine.survey.toolkit().ok().map(Toolkit::for_building);
        let lacks = |kind, name| {
            toolkit
                .as_ref()
                .is_none_or(|toolkit| toolkit.pick(catalog::entry(kind, name)).is_none())
        };
        let lacking = self.compiler.needs.iter().filter_map(|need| match *need {
            CompileNeed::Tool(name) => (self.runs(name) && lacks(Kind::Tool, name)).then_some(name),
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

    fn runs(&self, tool: &str) -> bool {
        let names_it = |library: &PathBuf| {
            Binary::open(library).is_ok_and(|library| !library.words_with(tool).is_empty())
        };
        self.package.libraries().iter().any(names_it)
    }

    fn has_header(&self, home: &Path, file: &str) -> bool {
        let targets = files::names(&home.join("targets"), |_| true).unwrap_or_default();
        let own = targets
            .iter()
            .map(|target| home.join("targets").join(target).join("include"))
            .chain([home.join("include")]);
        let listed = ["CPATH", "CPLUS_INCLUDE_PATH"]
            .into_iter()
            .flat_map(|name| self.system.search_path(name));
        let systems =
            ["/usr/local/include", "/usr/include"].map(|folder| self.system.rooted(folder));
        own.chain(listed).chain(systems).any(|folder| folder.join(file).exists())
    }

    /// Whether the linker finds a library for `-lNAME`, given these folders. conda's also looks in its environment.
    fn can_link(&self, name: &str, folders: &[PathBuf]) -> bool {
        let loader = Loader::new(&self.system);
        let defaults = loader
            .default_folders()
            .map(|folder| folder.path)
            .chain([self.system.rooted("/usr/local/lib")]);
        let of_conda = self
            .machine
            .conda_environment()
            .map(|prefix| prefix.join("lib"))
            .filter(|_| self.system.has_var("CONDA_BUILD_SYSROOT"));
        let mut all = folders
            .iter()
            .cloned()
            .chain(self.system.search_path("LIBRARY_PATH"))
            .chain(defaults)
            .chain(of_conda);
        all.any(|folder| self.system.real_path(&folder.join(format!("lib{name}.so"))).is_ok())
    }

    fn host_compiler(&self, variable: &'static str, names: &[&str]) -> Option<Fault> {
        if let Some(named) = self.system.text_var(variable) {
            let program = Path::new(named.split_whitespace().next()?);
            let is_there = self.system.on_path(program).is_some_and(|path| path.exists());
            return (!is_there).then(|| {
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
                "install one, as with `apt install {debian}`, or name it in {variable}"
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

    /// The headers belong to the installation that an environment was made from.
    fn python_header(&self) -> Option<Fault> {
        let python = self.machine.python.as_ref()?;
        let (version, real) =
            (python.version?.release(), self.system.real_path(&python.interpreter()).ok()?);
        let base = real.parent()?.parent()?;
        // An interpreter that was copied into the environment tells nothing of its installation.
        base.join("lib").join(format!("python{version}/os.py")).exists().then_some(())?;
        let include = base.join("include").join(format!("python{version}"));
        let listed =
            ["CPATH", "C_INCLUDE_PATH"].into_iter().flat_map(|name| self.system.search_path(name));
        if listed.chain([include.clone()]).any(|folder| folder.join("Python.h").exists()) {
            return None;
        }
        let advice = format!("install Python's headers, as with `apt install python{version}-dev`");
        Some((format!("includes Python.h, which {} lacks", include.display()), Fix::Advice(advice)))
    }

    /// Triton asks the loader's cache for the driver. Its source tells whether it also reads `LD_LIBRARY_PATH`, and
    /// which name it links by.
    fn driver_for_triton(&self) -> Option<Fault> {
        const VARIABLE: &str = "TRITON_LIBCUDA_PATH";
        let driver = self.machine.driver.as_ref()?.path();
        let sources = ["triton/backends/nvidia/driver.py", "triton/common/build.py"]
            .map(|file| files::read_text(&self.package.path_of(file)));
        let source =
            sources.into_iter().flatten().find(|source| source.contains("def libcuda_dirs"))?;
        let named = self
            .system
            .path_var(VARIABLE)
            .filter(|_| source.contains(VARIABLE) || source.contains("libcuda_path"));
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
            let fix = match reads_library_path {
                true => Fix::Set(VARIABLE, folder.into()),
                false => Fix::Advice(format!(
                    "run `sudo ldconfig {}`, or upgrade Triton",
                    folder.display()
                )),
            };
            return Some((
                format!(
                    "asks the loader's cache (`ldconfig -p`) for the driver, which does not list {}",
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
