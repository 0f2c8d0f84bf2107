//! Commands for fixes in a uv, pixi or Poetry project. They must update the project's manifest, or
//! the next sync would undo them.

use std::collections::BTreeMap;
use std::path::Path;

use cudascout_base::{distinct, files};
use cudascout_catalog::compat::pytorch;
use cudascout_wheel::{Requirement, marker_environment};

use super::{Fix, Invocation};
use crate::machine::Machine;
use crate::python::{Declaration, Manager, Place, ProjectFiles, Section};

/// The tool that manages a project, with the project's folder.
#[derive(Clone, Copy)]
enum Tool<'a> {
    Uv(&'a Path),
    Pixi(&'a Path),
    Poetry(&'a Path),
}

impl Tool<'_> {
    fn command(self, action: &str) -> Invocation {
        match self {
            Self::Uv(project) => Invocation::new("uv").args([action]).path("--project", project),
            Self::Pixi(project) => {
                Invocation::new("pixi").args([action]).path("--manifest-path", project)
            }
            Self::Poetry(project) => Invocation::new("poetry").path("-C", project).args([action]),
        }
    }

    /// Returns the tool's `add` or `remove` command, for PyPI packages in one section of the
    /// manifest.
    fn edit(self, action: &str, Place { member, section }: &Place) -> Invocation {
        let command = self.command(action).args(matches!(self, Self::Pixi(_)).then_some("--pypi"));
        let command = command.args(member.iter().flat_map(|member| ["--package", member]));
        match (self, section) {
            (Self::Pixi(_), Section::Group(name) | Section::Optional(name)) => {
                command.args(["--feature", name])
            }
            // `poetry remove` finds a package in an extra without a flag.
            (Self::Poetry(_), Section::Optional(_)) if action == "remove" => command,
            (_, Section::Optional(name)) => command.args(["--optional", name]),
            (_, Section::Group(name)) => command.args(["--group", name]),
            (_, Section::Main) => command,
        }
    }
}

impl Machine {
    /// Returns the commands that carry out a step through the environment's project. Returns `None`
    /// if there is no project, or the step does not concern its manifest.
    pub(super) fn project_invocations(&self, step: &Fix) -> Option<Vec<Invocation>> {
        let python = self.python.as_ref()?;
        let tool = match &python.manager {
            Manager::UvProject(project) => Tool::Uv(project),
            Manager::Pixi(project) => Tool::Pixi(project),
            Manager::Poetry(project) => Tool::Poetry(project),
            _ => return None,
        };
        let declared = ProjectFiles::dependencies(
            python.manager.project()?,
            &marker_environment(self.system.target(), python.version),
        );
        let add = |wheels: &[String], with_flags: &dyn Fn(Invocation) -> Invocation| {
            let by_place = places_to_add(&declared, wheels).into_iter();
            Vec::from_iter(
                by_place.map(|(place, wheels)| with_flags(tool.edit("add", &place)).args(wheels)),
            )
        };

        Some(match (step, tool) {
            (Fix::UpgradeWheels(wheels), Tool::Uv(_)) => {
                add(wheels, &|command| command.upgrading(wheels))
            }
            (Fix::InstallWheels(wheels) | Fix::UpgradeWheels(wheels), _) => {
                add(wheels, &|command| command)
            }
            (Fix::PyTorch { cuda, wheels }, _) => {
                let (name, url) =
                    (format!("pytorch-{}", pytorch::index_name(*cuda)), pytorch::index_url(*cuda));
                match tool {
                    // Given a name for the index, uv records it in `tool.uv.sources`.
                    Tool::Uv(_) => {
                        add(wheels, &|command| command.args(["--index", &format!("{name}={url}")]))
                    }
                    Tool::Pixi(_) => add(wheels, &|command| command.args(["--index", &url])),
                    Tool::Poetry(_) => {
                        let source = tool.command("source").args([
                            "add",
                            "--priority=explicit",
                            &name,
                            &url,
                        ]);
                        [vec![source], add(wheels, &|command| command.args(["--source", &name]))]
                            .concat()
                    }
                }
            }
            (Fix::RemoveWheels(names), _) => {
                // uv's sync after a removal would also uninstall every package that is not in the
                // lock file.
                let no_sync = matches!(tool, Tool::Uv(_)).then_some("--no-sync");
                let removals = places_to_remove(&declared, names)
                    .into_iter()
                    .map(|(place, names)| tool.edit("remove", &place).args(no_sync).args(names));
                // pixi has no pip, and itself uninstalls the packages that nothing requires.
                let uninstall = self
                    .invocation_outside_projects(step)
                    .filter(|_| !matches!(tool, Tool::Pixi(_)));
                removals.chain(uninstall).collect()
            }
            (Fix::ReinstallWheel(wheel), Tool::Pixi(_)) => {
                let reinstall = tool
                    .command("reinstall")
                    .args(["--environment", files::name_of(&python.prefix)]);
                vec![reinstall.args(Requirement::name_in(wheel))]
            }
            _ => return None,
        })
    }
}

/// Groups requirements by the manifest section to add them to.
///
/// A package stays in the sections that list it. A new one goes beside its variant for another CUDA
/// major if there is one, and otherwise into the main dependencies.
fn places_to_add(declared: &[Declaration], wheels: &[String]) -> BTreeMap<Place, Vec<String>> {
    let mut places = BTreeMap::<Place, Vec<String>>::new();
    for wheel in wheels {
        let name = Requirement::name_in(wheel).unwrap_or_default();
        let mut sections = Vec::from_iter(
            declared
                .iter()
                .filter(|declaration| declaration.name == name)
                .map(|declaration| declaration.place.clone()),
        );
        if sections.is_empty() {
            let variant =
                declared.iter().find(|declaration| are_cuda_variants(&declaration.name, &name));
            sections.push(
                variant.map_or(Place { member: None, section: Section::Main }, |variant| {
                    variant.place.clone()
                }),
            );
        }
        for place in distinct(sections) {
            places.entry(place).or_default().push(wheel.clone());
        }
    }
    places
}

/// Groups package names by the manifest section to remove them from.
///
/// Extras such as `cu12` and `cu13` offer a choice, and a plain sync installs neither, so they are
/// left unchanged.
fn places_to_remove(declared: &[Declaration], names: &[String]) -> BTreeMap<Place, Vec<String>> {
    let is_opt_in = |declaration: &Declaration| {
        declaration.place.section != Section::Main
            && declaration.place.section != Section::Group("dev".to_owned())
    };
    let is_alternative = |declaration: &Declaration| {
        is_opt_in(declaration)
            && declared.iter().any(|other| {
                is_opt_in(other)
                    && other.place != declaration.place
                    && are_cuda_variants(&other.name, &declaration.name)
            })
    };
    let mut places = BTreeMap::<Place, Vec<String>>::new();
    for Declaration { name, place } in declared
        .iter()
        .filter(|declaration| names.contains(&declaration.name) && !is_alternative(declaration))
    {
        places.entry(place.clone()).or_default().push(name.clone());
    }
    places
}

/// Returns whether two names are variants of one package for different CUDA majors, as
/// `cupy-cuda12x` and `cupy-cuda13x` are.
fn are_cuda_variants(first: &str, second: &str) -> bool {
    let without_digits = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    first != second && without_digits(first) == without_digits(second)
}
