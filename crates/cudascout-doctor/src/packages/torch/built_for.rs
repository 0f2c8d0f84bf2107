//! Reads which PyTorch and which CUDA a package says it was built for.

use cudascout_base::{Version, files};
use cudascout_inspect::torch::{self, cuda_in_version};
use cudascout_wheel::Requirement;
use serde_json::Value;

use crate::python::Distribution;
use crate::why::torch_version_in;

/// The PyTorch version and the CUDA release that an extension was built for, as far as known.
#[derive(Default)]
pub struct BuiltFor {
    pub torch: Option<Version>,
    pub cuda: Option<Version>,
}

impl BuiltFor {
    /// Reads the versions from the package's pin on torch, a version string such as
    /// `2.8.3+cu12torch2.8`, its `version.py`, or xformers' `cpp_lib.json`.
    pub fn stated_by(package: &Distribution) -> Self {
        let file_named = |name: &str| {
            package
                .code_files()
                .find(|file| file.split_once('/').is_some_and(|(_, rest)| rest == name))
        };
        let module_version =
            file_named("version.py").and_then(|file| assigned_in(package, file, "__version__"));
        let recorded_torch = file_named("cpp_lib.json").and_then(|file| {
            let record: Value =
                serde_json::from_str(&files::read_text(&package.path_of(file))?).ok()?;
            Some(record["version"]["torch"].as_str()?.to_owned())
        });
        let versions = || {
            [Some(&package.version), module_version.as_ref(), recorded_torch.as_ref()]
                .into_iter()
                .flatten()
        };
        let pin = package
            .requirement_on("torch")
            .filter(|requirement| requirement.is_pin())
            .and_then(Requirement::floor);
        Self {
            torch: pin.or_else(|| Version::find_in(recorded_torch.as_ref()?)).or_else(|| {
                versions().find_map(|version| torch_version_in(version.split_once('+')?.1))
            }),
            cuda: versions().find_map(|version| cuda_in_version(version)),
        }
    }
}

/// Returns the string that one of the package's Python files assigns to `name`.
fn assigned_in(package: &Distribution, file: &str, name: &str) -> Option<String> {
    let source = files::read_text(&package.path_of(file))?;
    torch::assigned_in(&source, name).map(str::to_owned)
}
