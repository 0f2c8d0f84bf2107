//! Installations in a uv, pixi or Poetry project. Its next sync would undo what is not in its files.

use std::collections::BTreeMap;
use std::path::Path;

use cudascout_base::{distinct, files};
use cudascout_catalog::compat::pytorch;
use cudascout_wheel::{Requirement, marker_environment};

use super::{Fix, Invocation};
use crate::machine::Machine;
use crate::python::{Declaration, Manager, Place, ProjectFiles, Section};

/// A project, and the tool that keeps it.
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

    /// The command `add` or `remove`, for packages from PyPI in one section of the manifest.
    fn edit(self, action: &str, Place { member, section }: &Place) -> Invocation {
        let command = self.command(action).args(matches!(self, Self::Pixi(_)).then_some("--pypi"));
        let command = command.args(member.iter().flat_map(|member| ["--package", member]));
        match (self, section) {
            (Self::Pixi(_), Section::Group(name) | Section::Optional(name)) => {
                command.args(["--feature", name])
            }
            // Poetry removes from an extra without being told of it.
            (Self::Poetry(_), Section::Optional(_)) if action == "remove" => command,
            (_, Section::Optional(name)) => command.args(["--optional", name]),
            (_, Section::Group(name)) => command.args(["--group", name]),
            (_, Section::Main) => command,
        }
    }
}

impl Machine {
    /// The commands that take a step in the environment's project. There are none if no project has a say in it.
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
            let each = places_to_add(&declared, wheels).into_iter();
            Vec::from_iter(
                each.map(|(place, wheels)| with_flags(tool.edit("add", &place)).args(wheels)),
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
                    // With a name, uv writes the index to `tool.uv.sources`.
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
                // uv's sync after a removal would also take out all that the lock does not name.
                let no_sync = matches!(tool, Tool::Uv(_)).then_some("--no-sync");
                let removals = places_to_remove(&declared, names)
                    .into_iter()
                    .map(|(place, names)| tool.edit("remove", &place).args(no_sync).args(names));
                // pixi has no pip, and takes out what nothing requires by itself.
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

/// A package stays in the places that name it. A new one goes beside the same package for another CUDA, if there is one.
fn places_to_add(declared: &[Declaration], wheels: &[String]) -> BTreeMap<Place, Vec<String>> {
    let mut places = BTreeMap::<Place, Vec<String>>::new();
    for wheel in wheels {
        let name = Requirement::name_in(wheel).unwrap_or_default();
        let mut own =
            Vec::from_iter(declared.iter().filter(|it| it.name == name).map(|it| it.place.clone()));
        if own.is_empty() {
            let twin = declared.iter().find(|it| are_twins(&it.name, &name));
            own.push(
                twin.map_or(Place { member: None, section: Section::Main }, |twin| {
                    twin.place.clone()
                }),
            );
        }
        for place in distinct(own) {
            places.entry(place).or_default().push(wheel.clone());
        }
    }
    places
}

/// Extras such as `cu12` and `cu13` offer a choice, and a plain sync installs neither. So those are left as they are.
fn places_to_remove(declared: &[Declaration], names: &[String]) -> BTreeMap<Place, Vec<String>> {
    let is_on_request = |it: &Declaration| {
        it.place.section != Section::Main && it.place.section != Section::Group("dev".to_owned())
    };
    let is_one_choice = |it: &Declaration| {
        is_on_request(it)
            && declared.iter().any(|other| {
                is_on_request(other) && other.place != it.place && are_twins(&other.name, &it.name)
            })
    };
    let mut places = BTreeMap::<Place, Vec<String>>::new();
    for Declaration { name, place } in
        declared.iter().filter(|it| names.contains(&it.name) && !is_one_choice(it))
    {
        places.entry(place.clone()).or_default().push(name.clone());
    }
    places
}

/// Whether two names are of one package for two CUDA majors, as `cupy-cuda12x` and `cupy-cuda13x` are.
fn are_twins(first: &str, second: &str) -> bool {
    let without_digits = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    first != second && without_digits(first) == without_digits(second)
}
