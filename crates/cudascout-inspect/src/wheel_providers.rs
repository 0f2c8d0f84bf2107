//! Which CUDA components a wheel's requirements install.

use cudascout_catalog::compat::RELEASES;
use cudascout_catalog::{self as catalog, Component, wheel_name};
use cudascout_wheel::Requirement;

/// A CUDA component that a requirement installs.
#[derive(Clone, Copy)]
pub struct Provided {
    /// The component, such as cuBLAS.
    pub component: &'static Component,
    /// The CUDA major, if the requirement fixes one.
    pub major: Option<u32>,
    /// The requirement names this component's own wheel, so its bounds are the component's.
    pub is_direct: bool,
}

impl Provided {
    /// Whether this is `component`, for a CUDA `major` if one is given.
    pub fn is(&self, component: &Component, major: Option<u32>) -> bool {
        self.component.name == component.name
            && self.major.zip(major).is_none_or(|(ours, wanted)| ours == wanted)
    }
}

/// Returns the components that installing one of NVIDIA's wheels brings, with those that its
/// libraries need. Any other requirement gives none.
pub fn provided_by(requirement: &Requirement) -> Vec<Provided> {
    let (components, major, is_direct) = if requirement.name == "cuda-toolkit" {
        // Each extra of this package is a component, and its version is the CUDA release. An
        // installer picks the newest that is allowed.
        let is_wanted = |component: &&Component| {
            let is_it =
                |extra: &String| extra == "all" || extra.eq_ignore_ascii_case(component.name);
            !component.is_add_on() && requirement.extras.iter().any(is_it)
        };
        let mut newest_first = RELEASES.iter().rev().map(|release| release.cuda().major());
        let newest_allowed = newest_first.find(|major| requirement.allows_major(*major));
        let major = newest_allowed.or(requirement.floor().map(|release| release.major()));
        (catalog::components().filter(is_wanted).collect(), major, false)
    } else if let Some((_, major)) = catalog::component_of_wheel(&requirement.name) {
        let is_in_wheel = |component: &&Component| {
            wheel_name(component, major).is_some_and(|name| name == requirement.name)
        };
        (Vec::from_iter(catalog::components().filter(is_in_wheel)), Some(major), true)
    } else {
        return Vec::new();
    };
    let mut provided = Vec::new();
    for component in components {
        provided.push(Provided { component, major, is_direct });
        // Only the toolkit's own wheels reliably require what their libraries link. Of what
        // cuDNN needs, its wheel requires cuBLAS, and not always NVRTC.
        let needed = component.entries().flat_map(|entry| entry.dependencies());
        let needed = needed.filter(|entry| !component.is_add_on() || entry.name == "cublasLt");
        let needed = needed.filter(|entry| entry.kind == catalog::Kind::Lib);
        provided.extend(needed.map(|it| Provided {
            component: it.component,
            major,
            is_direct: false,
        }));
    }
    provided
}
