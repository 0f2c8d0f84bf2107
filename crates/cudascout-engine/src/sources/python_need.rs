//! Works out which CUDA major a Python environment's packages are built for, mostly from their
//! names.

use std::path::Path;

use cudascout_base::{Version, files};
use cudascout_catalog as catalog;

/// A Python package that works with only one CUDA major.
#[derive(Clone, Debug, PartialEq)]
pub struct PythonNeed {
    /// The package's name, such as `torch` or `cupy-cuda12x`.
    pub package: String,
    /// The CUDA major that the package needs.
    pub major: u32,
}

impl PythonNeed {
    /// The name of PyTorch's package.
    pub const TORCH: &str = "torch";

    /// Returns the CUDA major that the packages in these `site-packages` folders need.
    ///
    /// PyTorch has priority, since its extension builder rejects any other major. Next come
    /// packages such as `cupy-cuda12x`, and then NVIDIA's own wheels. Returns `None` if packages of
    /// the same priority disagree.
    pub(crate) fn in_sites(sites: &[&Path]) -> Option<Self> {
        if let Some(major) = sites.iter().find_map(|site| major_of_torch(site)) {
            return Some(Self { package: Self::TORCH.to_owned(), major });
        }
        let is_candidate = |name: &str| {
            name.ends_with(".dist-info") && (name.contains("cuda") || name.starts_with("nvidia"))
        };
        let records =
            sites.iter().flat_map(|site| files::names(site, is_candidate).unwrap_or_default());
        let names = Vec::from_iter(
            records.filter_map(|record| Some(record.split_once('-')?.0.replace('_', "-"))),
        );
        let needs_by =
            |major_in: fn(&str) -> Option<u32>| {
                Vec::from_iter(names.iter().filter_map(|name| {
                    Some(Self { package: name.clone(), major: major_in(name)? })
                }))
            };

        let mut needs = needs_by(|name| catalog::python_package(name)?.major_in(name));
        if needs.is_empty() {
            needs = needs_by(|name| catalog::component_of_wheel(name).map(|(_, major)| major));
        }
        let first = needs.first()?;
        needs.iter().all(|need| need.major == first.major).then(|| first.clone())
    }
}

/// Returns PyTorch's CUDA major from `torch/version.py`, which has a line such as
/// `cuda: Optional[str] = '12.8'`, or `cuda = None` in a CPU build.
fn major_of_torch(site: &Path) -> Option<u32> {
    let text = files::read_text(&site.join(PythonNeed::TORCH).join("version.py"))?;
    let line = text.lines().find(|line| line.split([':', ' ', '=']).next() == Some("cuda"))?;
    Version::find_in(line.rsplit_once('=')?.1).map(|release| release.major())
}
