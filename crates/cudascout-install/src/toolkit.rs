//! The toolkits in the user's data folder, one for each release. Each install adds layers to one.

use std::path::{Path, PathBuf};
use std::thread;

use cudascout_base::{Error, Result, System, Version, files, storage};
use cudascout_catalog::{Entry, Kind};
use cudascout_engine::prelude::*;
use cudascout_engine::{Options, Request, Setting, Toolkit};
use cudascout_store::disk::{self, Partial};

use crate::layer::{Layer, set_aside, users_files_in};
use crate::order::Order;
use crate::release::parse_version;
use crate::{conda, wheels};

/// In a layer of wheels: the components that were asked for, one to a line.
const COMPONENTS: &str = "cudascout-components";
/// The extra for all of the toolkit's own wheels.
pub const ALL: &str = "all";

/// The toolkit of one release. Its caller holds the lock on the folder of toolkits.
pub struct Managed {
    pub root: PathBuf,
    /// In full, if its metapackage is still there to say.
    pub version: Version,
}

impl Managed {
    /// Newest first.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let in_full = |(root, release): (PathBuf, Version)| {
            let stated =
                Layer::all_in(&root).iter().find_map(|layer| wheels::metapackage(&layer.0));
            Self { version: stated.map_or(release, |(_, version)| version), root }
        };
        files::versioned(folder, "").into_iter().map(in_full).collect()
    }

    /// The newest that starts like `wanted`. Another patch of the release is an error.
    pub fn find(folder: &Path, wanted: Version) -> Result<Option<Self>> {
        match Self::all_in(folder).into_iter().find(|toolkit| toolkit.version.agrees_with(&wanted))
        {
            Some(Self { root, version }) if !version.starts_like(&wanted) => {
                Err(Error::unsupported(format!("{} already holds CUDA {version}", root.display()))
                    .with_help(format!(
                        "remove it first: cudascout uninstall {}",
                        files::name_of(&root)
                    )))
            }
            toolkit => Ok(toolkit),
        }
    }

    /// Whether the wheels of a component, or [`ALL`], were installed. Fetching them again adds nothing.
    pub fn has_wheels_of(&self, component: &str) -> bool {
        let lists = Layer::all_in(&self.root)
            .into_iter()
            .filter_map(|layer| files::read_text(&layer.0.join(COMPONENTS)));
        lists
            .into_iter()
            .any(|list| list.lines().any(|listed| listed.eq_ignore_ascii_case(component)))
    }
}

/// Adds layers with these parts to a toolkit, or makes a new one. Gives its root. Nothing shows
/// until all is fetched and checked.
pub fn add(
    system: &System,
    existing: Option<&Managed>,
    version: Version,
    parts: &[Entry],
    with_all: bool,
) -> Result<PathBuf> {
    let folder = storage::toolkits(system)?;
    let mut order = Order::of(parts, version);
    order.extras.extend(with_all.then(|| ALL.to_owned()));
    let last = existing.and_then(|toolkit| {
        files::versioned(&toolkit.root, "").first().map(|(_, number)| number.major())
    });
    let has_wheels = order.has_wheels() || existing.is_none();
    let first = last.unwrap_or(0) + 1;
    let names = [first, first + u32::from(has_wheels)].map(|number| number.to_string());
    let root_of = |version: Version| folder.join(version.release().to_string());

    let partial = Partial::within(&folder);
    disk::create_folder(partial.path())?;
    let fetch_wheels = || {
        if !has_wheels {
            return Ok(version);
        }
        let (layer, extras) =
            (Layer(partial.path().join(&names[0])), Vec::from_iter(order.extras.iter().cloned()));
        let version = wheels::install(
            system,
            &layer.0,
            &order.wheels(version, existing.is_some() && version.numbers().len() > 2),
            &extras,
        )?;
        let components = extras.iter().map(String::as_str).chain(order.add_ons.keys().copied());
        disk::write(
            &layer.0.join(COMPONENTS),
            String::from_iter(components.map(|name| format!("{name}\n"))).as_bytes(),
        )?;
        layer.list_wheels().map(|()| version)
    };
    let fetch_conda = |version: Version| match order.conda(version) {
        specs if specs.is_empty() => Ok(()),
        specs => {
            let packages = conda::solve(system, system.host(), version.major(), &specs)?;
            Layer(partial.path().join(&names[1])).fill(
                system,
                &packages,
                &root_of(version).join(&names[1]),
            )
        }
    };
    let version = match version.minor() {
        Some(_) => both(fetch_wheels, || fetch_conda(version))?,
        // Only the wheels can tell which release is the newest.
        None => fetch_wheels().and_then(|version| fetch_conda(version).map(|()| version))?,
    };
    check(system, partial.path(), parts)?;

    let root = root_of(version);
    if existing.is_none() {
        return partial.publish(&root).map(|()| root);
    }
    move_layers(partial.path(), &root).map(|_| root)
}

/// Moves each layer of one toolkit into another, and gives their new paths.
pub fn move_layers(from: &Path, to: &Path) -> Result<Vec<PathBuf>> {
    let moved = |Layer(layer)| {
        let path = to.join(files::name_of(&layer));
        std::fs::rename(layer, &path).cannot("write", &path).map(|()| path)
    };
    Layer::all_in(from).into_iter().map(moved).collect()
}

/// Runs two downloads at once, and gives the result of the first.
pub fn both<T>(
    first: impl FnOnce() -> Result<T>,
    second: impl FnOnce() -> Result<()> + Send,
) -> Result<T> {
    thread::scope(|scope| {
        let second = scope.spawn(second);
        let first = first();
        second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(first)
    })
}

/// An error, unless the packages that were put in `root` had all that they were fetched for.
pub fn check(system: &System, root: &Path, parts: &[Entry]) -> Result<()> {
    // The wheels of a few libraries have no headers.
    let is_certain =
        |part: &&Entry| part.kind != Kind::Header || part.component.parts[0].kind != Kind::Lib;
    match lacking(select(system, root).ok().as_ref(), parts).iter().find(is_certain) {
        Some(part) => Err(Error::not_found(format!(
            "the packages that should have {part} were fetched, and do not"
        ))),
        None => Ok(()),
    }
}

/// Those of `parts` that a toolkit does not have, or has of another release than its own.
pub fn lacking(toolkit: Option<&Toolkit>, parts: &[Entry]) -> Vec<Entry> {
    let toolkit = toolkit.map(Toolkit::for_building);
    let has = |toolkit: &Toolkit, part: Entry| {
        toolkit.pick(part).is_some_and(|found| {
            part.component.is_add_on()
                || found.cuda().zip(toolkit.cuda()).is_none_or(|(its, ours)| its.agrees_with(&ours))
        })
    };
    parts
        .iter()
        .copied()
        .filter(|part| !toolkit.as_ref().is_some_and(|toolkit| has(toolkit, *part)))
        .collect()
}

/// What is in one folder, whatever the user's variables ask for.
pub fn select(system: &System, root: &Path) -> Result<Toolkit> {
    let of_components = cudascout_catalog::components().filter_map(|component| component.variable);
    let variables = Setting::ALL.into_iter().filter_map(Setting::variable).chain(of_components);
    let system = variables.fold(system.clone(), |system, name| system.with_var(name, ""));
    Request::of(Options::default(), system).toolkit(root).find()
}

/// Removes an installed toolkit. Gives the folder that it was in, and the one that now has the
/// user's own files from it, if there were any.
pub fn uninstall(system: &System, version: &str) -> Result<(PathBuf, Option<PathBuf>)> {
    let wanted = parse_version(version)?;
    let folder = storage::toolkits(system)?;
    let _lock = disk::take_over(&folder)?;
    let installed = Managed::all_in(&folder);
    let versions = Vec::from_iter(installed.iter().map(|toolkit| toolkit.version.to_string()));
    let listed = if versions.is_empty() { "none".to_owned() } else { versions.join(", ") };
    let help =
        format!("installed: {listed}; the toolkits of projects are removed by `cudascout prune`");
    match Vec::from_iter(installed.iter().filter(|toolkit| toolkit.version.starts_like(&wanted)))[..]
    {
        [Managed { root, .. }] => {
            let kept = set_aside(system, &folder, &users_files_in(root))?;
            disk::retire(root).map(|()| (root.clone(), kept))
        }
        [] => {
            Err(Error::not_found(format!("cudascout has not installed CUDA {wanted}"))
                .with_help(help))
        }
        _ => Err(Error::invalid(format!("`{version}` names several toolkits")).with_help(help)),
    }
}
