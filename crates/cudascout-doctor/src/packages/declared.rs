//! The CUDA components that a package declares in its `Requires-Dist`.

use cudascout_base::Version;
use cudascout_catalog::{self as catalog, Component, Entry, Registry};
use cudascout_wheel::Requirement;

use crate::machine::Machine;
use crate::python::{Distribution, TOOLKIT, is_named_for_cuda};

/// One CUDA component, such as cuBLAS, that a Python requirement such as `nvidia-cublas-cu12`
/// installs.
#[derive(Clone)]
pub struct Wheel<'a> {
    /// A library, header or tool of the component, whose presence shows that it is installed.
    pub part: Entry,
    pub major: u32,
    pub requirement: &'a Requirement,
    /// The extra that the requirement belongs to, or `None` if it always applies.
    pub extra: Option<&'a str>,
}

impl Wheel<'_> {
    /// Returns whether installing this component installs the named wheel, directly or as a
    /// dependency.
    pub fn installs(&self, name: &str) -> bool {
        let parts = [self.part].into_iter().chain(self.part.dependencies());
        parts
            .filter_map(|part| catalog::wheel_name(part.component, self.major))
            .any(|installed| installed == name)
    }

    /// Returns the oldest version of the component that the requirement allows. It is `None` for a
    /// requirement on `cuda-toolkit`, whose version is not the component's.
    pub fn min_version(&self) -> Option<Version> {
        self.requirement.floor().filter(|_| self.requirement.name != TOOLKIT)
    }
}

/// The CUDA components, such as cuBLAS, that a Python package's metadata requires for one CUDA
/// major version.
pub struct Declared<'a> {
    pub package: &'a Distribution,
    pub major: Option<u32>,
    /// The components that the package always requires, and then those of its GPU extras.
    pub wheels: Vec<Wheel<'a>>,
}

impl<'a> Declared<'a> {
    /// Reads a package's requirements. `linked` is the CUDA major that its binaries link, if any.
    pub fn of(machine: &Machine, package: &'a Distribution, linked: Option<u32>) -> Self {
        let known = package.catalog_entry();
        let mut wheels: Vec<_> =
            package.requirements().flat_map(|it| wheels_of(it, None)).collect();
        let of_extra = |extra: &'a String| {
            package
                .requirements_of(extra)
                .flat_map(|it| wheels_of(it, Some(extra)))
                .collect::<Vec<_>>()
        };
        let is_for_gpu = |extra: &&String| match known {
            Some(known) => known.extras.contains(&extra.as_str()),
            None => is_named_for_cuda(extra) || ["ctk", "gpu"].contains(&extra.as_str()),
        };
        let mut extras: Vec<_> = package
            .extras
            .iter()
            .filter(is_for_gpu)
            .map(of_extra)
            .filter(|it| !it.is_empty())
            .collect();

        let offered = || extras.iter().map(|extra| extra[0].major);
        let wanted = machine.wanted_release().map(|release| release.major());
        let major = (known.and_then(|known| known.major_in(&package.name)))
            .or(linked)
            .or(wheels.first().map(|wheel| wheel.major))
            .or(offered().find(|major| Some(*major) == wanted))
            // The oldest major is the safest: a newer driver runs it, but an old one cannot run a
            // newer major.
            .or(offered().min());
        extras.retain(|extra| Some(extra[0].major) == major);
        if known.is_none() {
            // Of extras such as `cu12` and `cu12-distributed`, every user needs the one with the
            // shortest name.
            let has_core = |extra: &&Vec<Wheel<'_>>| {
                extra.iter().any(|wheel| !wheel.part.component.is_optional())
            };
            let shortest =
                extras.iter().filter(has_core).min_by_key(|extra| extra[0].extra.map(str::len));
            extras = shortest.cloned().into_iter().collect();
        }
        wheels.extend(extras.concat());
        Self { package, major, wheels }
    }

    /// Returns the package's requirement on a wheel, if it has one outside its extras.
    pub fn requirement_for(&self, wheel: &str) -> Option<String> {
        let always = || self.wheels.iter().filter(|required| required.extra.is_none());
        let direct = always().find(|required| {
            catalog::wheel_name(required.part.component, required.major)
                .is_some_and(|name| name == wheel)
        });
        direct.map(|required| required.requirement.to_string())
    }

    /// Returns the package with its GPU extras, such as `cupy-cuda12x[ctk]`, if they install
    /// `wheel`.
    pub fn extras_for(&self, wheel: &str) -> Option<String> {
        let mut extras: Vec<_> = self.wheels.iter().filter_map(|required| required.extra).collect();
        extras.dedup();
        let is_installed_by_extra =
            self.wheels.iter().any(|required| required.extra.is_some() && required.installs(wheel));
        is_installed_by_extra.then(|| format!("{}[{}]", self.package.name, extras.join(",")))
    }
}

/// Returns the CUDA components that a requirement installs. One on `cuda-toolkit` installs those
/// that its extras name.
fn wheels_of<'a>(requirement: &'a Requirement, extra: Option<&'a str>) -> Vec<Wheel<'a>> {
    let wheel = |(component, major): (&Component, u32)| {
        // CUDA 12's compiler wheel has ptxas, and no nvcc.
        let is_in_wheel = |part: &Entry| {
            catalog::package_for(*part, Some(Version::new(&[major])), false)
                .is_some_and(|it| it.registry == Registry::PyPi)
        };
        let mut parts = catalog::entries().filter(|part| part.component.name == component.name);
        Some(Wheel { part: parts.find(is_in_wheel)?, major, requirement, extra })
    };
    if requirement.name != TOOLKIT {
        return Vec::from_iter(catalog::component_of_wheel(&requirement.name).and_then(wheel));
    }
    let is_named = |component: &&Component| {
        requirement.extras.iter().any(|name| name.eq_ignore_ascii_case(component.name))
    };
    let Some(major) = requirement.floor().map(|floor| floor.major()) else { return Vec::new() };
    catalog::components()
        .filter(is_named)
        .filter_map(|component| wheel((component, major)))
        .collect()
}
