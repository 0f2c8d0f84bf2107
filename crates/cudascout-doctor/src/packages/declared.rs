//! What a package says it needs of CUDA, in its `Requires-Dist`.

use cudascout_base::Version;
use cudascout_catalog::{self as catalog, Component, Entry, Registry};
use cudascout_wheel::{Requirement, names_cuda};

use crate::machine::Machine;
use crate::python::{Distribution, TOOLKIT};

/// One component that a requirement brings.
#[derive(Clone)]
pub struct Wheel<'a> {
    /// The part that shows whether the component is on the machine.
    pub part: Entry,
    pub major: u32,
    pub requirement: &'a Requirement,
    /// The extra that has the requirement, unless it always applies.
    pub extra: Option<&'a str>,
}

impl Wheel<'_> {
    /// Whether installing it brings the wheel of this name, as its own or as one that it requires.
    pub fn brings(&self, name: &str) -> bool {
        let parts = [self.part].into_iter().chain(self.part.dependencies());
        parts
            .filter_map(|part| catalog::wheel_name(part.component, self.major))
            .any(|own| own == name)
    }

    /// The oldest version of the component that will do. `cuda-toolkit` is numbered apart from it.
    pub fn floor(&self) -> Option<Version> {
        self.requirement.floor().filter(|_| self.requirement.name != TOOLKIT)
    }
}

/// A package's requirements of CUDA, for the one major that it is judged by.
pub struct Declared<'a> {
    pub package: &'a Distribution,
    pub major: Option<u32>,
    /// What it always requires, and then what its extras for the GPU add.
    pub wheels: Vec<Wheel<'a>>,
}

impl<'a> Declared<'a> {
    /// `linked` is the major that its files tell.
    pub fn of(machine: &Machine, package: &'a Distribution, linked: Option<u32>) -> Self {
        let known = package.known();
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
            None => names_cuda(extra) || ["ctk", "gpu"].contains(&extra.as_str()),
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
            // Newer drivers run an older major, but not the other way round.
            .or(offered().min());
        extras.retain(|extra| Some(extra[0].major) == major);
        if known.is_none() {
            // Of `cu12` and `cu12-distributed`, the plainer name is the one that all users need.
            let has_core = |extra: &&Vec<Wheel<'_>>| {
                extra.iter().any(|wheel| !wheel.part.component.is_optional())
            };
            let plainest =
                extras.iter().filter(has_core).min_by_key(|extra| extra[0].extra.map(str::len));
            extras = plainest.cloned().into_iter().collect();
        }
        wheels.extend(extras.concat());
        Self { package, major, wheels }
    }

    /// The package's requirement for a wheel, if it has one outside its extras.
    pub fn requirement_for(&self, wheel: &str) -> Option<String> {
        let always = || self.wheels.iter().filter(|own| own.extra.is_none());
        let direct = always().find(|own| {
            catalog::wheel_name(own.part.component, own.major).is_some_and(|name| name == wheel)
        });
        direct.map(|own| own.requirement.to_string())
    }

    /// The package with its extras for the GPU, if those bring a wheel.
    pub fn extras_for(&self, wheel: &str) -> Option<String> {
        let mut extras: Vec<_> = self.wheels.iter().filter_map(|own| own.extra).collect();
        extras.dedup();
        let is_brought = self.wheels.iter().any(|own| own.extra.is_some() && own.brings(wheel));
        is_brought.then(|| format!("{}[{}]", self.package.name, extras.join(",")))
    }
}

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
