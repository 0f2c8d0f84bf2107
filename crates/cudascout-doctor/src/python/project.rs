//! The files of a uv, pixi or Poetry project, which say what its next sync will install.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use cudascout_base::files;
use cudascout_wheel::{Requirement, normalized};
use pep508_rs::MarkerEnvironment;
use toml_edit::{DocumentMut, Item, Table};

const MANIFESTS: [&str; 2] = ["pyproject.toml", "pixi.toml"];
const LOCKS: [&str; 3] = ["uv.lock", "pixi.lock", "poetry.lock"];

/// The part of a manifest, such as `pyproject.toml`, that lists a dependency.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Main,
    /// An extra of the project, by its name.
    Optional(String),
    /// A dependency group, or one of pixi's features.
    Group(String),
}

/// Where a project lists a dependency: in which workspace member, and in which part of its
/// manifest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The name of the uv workspace member, or `None` for the root project.
    pub member: Option<String>,
    pub section: Section,
}

/// A dependency that a project lists.
pub struct Declaration {
    pub name: String,
    pub place: Place,
}

/// A snapshot of a project's manifests and lock files, to restore if a fix fails.
pub struct ProjectFiles(Vec<(PathBuf, Vec<u8>)>);

impl ProjectFiles {
    pub fn read(project: &Path) -> Self {
        let of_members =
            members_of(project).into_iter().map(|(_, folder)| folder.join(MANIFESTS[0]));
        let paths = MANIFESTS.iter().chain(&LOCKS).map(|name| project.join(name)).chain(of_members);
        Self(paths.filter_map(|path| Some((path.clone(), fs::read(path).ok()?))).collect())
    }

    /// Writes the files back as they were when they were read.
    pub fn restore(&self) -> io::Result<()> {
        self.0.iter().try_for_each(|(path, bytes)| fs::write(path, bytes))
    }

    /// Returns the project's direct dependencies from PyPI, except those for other platforms only.
    pub fn dependencies(project: &Path, environment: &MarkerEnvironment) -> Vec<Declaration> {
        let mut all = Vec::new();
        for (member, folder) in [(None, project.to_owned())].into_iter().chain(members_of(project))
        {
            for manifest in MANIFESTS.iter().filter_map(|name| read_toml(&folder.join(name))) {
                for (section, list) in lists_in(&manifest) {
                    let place = Place { member: member.clone(), section };
                    all.extend(
                        names_in(list, environment)
                            .into_iter()
                            .map(|name| Declaration { name, place: place.clone() }),
                    );
                }
            }
        }
        all
    }
}

fn read_toml(file: &Path) -> Option<DocumentMut> {
    files::read_text(file)?.parse().ok()
}

/// Returns the name and folder of each uv workspace member but the root, as `uv.lock` lists them.
fn members_of(project: &Path) -> Vec<(Option<String>, PathBuf)> {
    let Some(lock) = read_toml(&project.join("uv.lock")) else { return Vec::new() };
    let listed = lock.get("manifest").and_then(|manifest| manifest.get("members")?.as_array());
    let member = |package: &Table| {
        let (name, source) = (package.get("name")?.as_str()?, package.get("source")?);
        let folder = source.get("editable").or(source.get("virtual"))?.as_str()?;
        let is_member = folder != "." && listed?.iter().any(|member| member.as_str() == Some(name));
        is_member.then_some((Some(normalized(name)?), project.join(folder)))
    };
    lock.get("package")
        .and_then(Item::as_array_of_tables)
        .into_iter()
        .flatten()
        .filter_map(member)
        .collect()
}

/// Returns each list of dependencies in a manifest of uv, Poetry or pixi.
fn lists_in(manifest: &DocumentMut) -> Vec<(Section, &Item)> {
    let at = |path: &str| path.split('.').try_fold(manifest.as_item(), |item, key| item.get(key));
    // A section's name becomes a command-line argument, so only plain names are accepted.
    let named_below = |path| {
        let tables =
            at(path).and_then(Item::as_table_like).into_iter().flat_map(|table| table.iter());
        tables
            .filter(|(name, _)| normalized(name).is_some())
            .map(|(name, item)| (name.to_owned(), item))
    };
    let main = [
        "project.dependencies",
        "tool.poetry.dependencies",
        "pypi-dependencies",
        "tool.pixi.pypi-dependencies",
    ];
    let mut lists =
        Vec::from_iter(main.into_iter().filter_map(|path| Some((Section::Main, at(path)?))));
    lists.extend(
        at("tool.uv.dev-dependencies").map(|list| (Section::Group("dev".to_owned()), list)),
    );
    lists.extend(
        named_below("project.optional-dependencies")
            .map(|(name, list)| (Section::Optional(name), list)),
    );
    lists.extend(named_below("dependency-groups").map(|(name, list)| (Section::Group(name), list)));
    for (path, key) in [
        ("tool.poetry.group", "dependencies"),
        ("feature", "pypi-dependencies"),
        ("tool.pixi.feature", "pypi-dependencies"),
    ] {
        lists.extend(
            named_below(path)
                .filter_map(|(name, group)| Some((Section::Group(name), group.get(key)?))),
        );
    }
    lists
}

/// Returns the package names in a list of requirements, or in a table that has names as keys.
fn names_in(list: &Item, environment: &MarkerEnvironment) -> Vec<String> {
    let applies = |requirement_text: &&str| {
        Requirement::parse(requirement_text)
            .is_none_or(|requirement| requirement.applies(environment, None))
    };
    let requirement_texts = list
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|requirement_text| requirement_text.as_str());
    let in_table = list
        .as_table_like()
        .into_iter()
        .flat_map(|table| table.iter())
        .filter_map(|(name, _)| normalized(name));
    requirement_texts.filter(applies).filter_map(Requirement::name_in).chain(in_table).collect()
}
