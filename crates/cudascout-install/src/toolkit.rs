//! The toolkits that are installed outside any project, one for each CUDA release. Each install
//! adds layers (folders of packages) to one of them.

use std::path::{Path, PathBuf};
use std::thread;

use cudascout_base::Context;
use cudascout_base::{Error, Result, System, Version, files, storage};
use cudascout_catalog::{Entry, Kind};
use cudascout_engine::{ExactPackage, Options, Request, Setting, Toolkit};
use cudascout_store::disk::Partial;

use crate::fetcher::Fetcher;
use crate::layer::Layer;
use crate::order::PackageOrder;
use crate::store::Manifest;
use crate::wheels::{self, COMPONENTS};

/// The extra of NVIDIA's `cuda-toolkit` metapackage that selects all of the toolkit's own wheels.
pub const ALL: &str = "all";

/// The toolkit of one CUDA release that `cudascout install` installed outside any project. To
/// change it, the caller must hold the lock on the folder of toolkits.
pub struct ManagedToolkit {
    pub root: PathBuf,
    /// The full version, such as `13.0.2`, or only the release if the `cuda-toolkit` metapackage is
    /// missing.
    pub version: Version,
}

impl ManagedToolkit {
    /// Returns the toolkits in `folder`, newest first.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let in_full = |(root, release): (PathBuf, Version)| {
            let stated =
                Layer::all_in(&root).iter().find_map(|layer| wheels::metapackage(&layer.0));
            Self { version: stated.map_or(release, |(_, version)| version), root }
        };
        files::versioned(folder, "").into_iter().map(in_full).collect()
    }

    /// Returns the newest toolkit whose version starts with `wanted`. Fails if another patch of
    /// that release is installed, since each release has only one folder.
    pub fn find(folder: &Path, wanted: Version) -> Result<Option<Self>> {
        match Self::all_in(folder).into_iter().find(|toolkit| toolkit.version.agrees_with(&wanted))
        {
            Some(Self { root, version }) if !version.shares_prefix_with(&wanted) => {
                Err(Error::unsupported(format!("{} already holds CUDA {version}", root.display()))
                    .with_help(format!(
                        "remove it first: cudascout uninstall {}",
                        files::name_of(&root)
                    )))
            }
            toolkit => Ok(toolkit),
        }
    }

    /// Returns whether the wheels of `component`, which may be [`ALL`], were installed, so that
    /// downloading them again would add nothing.
    pub fn has_wheels_of(&self, component: &str) -> bool {
        let lists = Layer::all_in(&self.root)
            .into_iter()
            .filter_map(|layer| files::read_text(&layer.0.join(COMPONENTS)));
        lists
            .into_iter()
            .any(|list| list.lines().any(|listed| listed.eq_ignore_ascii_case(component)))
    }
}

/// What an install outside a project has to add to the user's toolkit.
pub struct Addition {
    /// The version to install, which may be a prefix such as `13`.
    pub version: Version,
    /// The toolkit of that release, if one is installed already.
    pub existing: Option<ManagedToolkit>,
    pub parts: Vec<Entry>,
    /// Whether to install all of the toolkit's own wheels too.
    pub with_all: bool,
}

/// The packages that an install adds to a toolkit, after they were downloaded.
pub struct Fetched {
    /// The full version that the wheels resolved to, such as `13.0.2`.
    pub version: Version,
    wheels: Option<(Manifest, Vec<ExactPackage>)>,
    conda: (Vec<Manifest>, Vec<ExactPackage>),
}

impl Addition {
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty() && !self.with_all
    }

    /// Returns the requirements for pip or uv, and the specs for conda's solver.
    pub fn requests(&self) -> [Vec<String>; 2] {
        let order = self.order();
        let is_exact = self.existing.is_some() && self.version.numbers().len() > 2;
        let has_wheels = order.has_wheels() || self.existing.is_none();
        [
            if has_wheels { order.wheels(self.version, is_exact) } else { Vec::new() },
            order.conda(self.version),
        ]
    }

    pub fn fetch(&self, fetcher: &Fetcher<'_>) -> Result<Fetched> {
        let ([requirements, _], order) = (self.requests(), self.order());
        let fetch_wheels = || {
            let extras = Vec::from_iter(order.extras.iter().cloned());
            (!requirements.is_empty())
                .then(|| fetcher.fetch_wheels(&requirements, &extras))
                .transpose()
        };
        let fetch_conda = |version: Version| match order.conda(version) {
            specs if specs.is_empty() => Ok(Default::default()),
            specs => {
                let packages = fetcher.solve(fetcher.system.host(), version.major(), &specs)?;
                Ok((fetcher.fetch(&packages)?, packages))
            }
        };
        let version_in = |wheels: &Option<(_, Vec<_>)>| {
            wheels
                .as_ref()
                .and_then(|(_, packages)| wheels::version_of(packages))
                .unwrap_or(self.version)
        };
        let (wheels, conda) = match self.version.minor() {
            Some(_) => in_parallel(fetch_wheels, || fetch_conda(self.version))?,
            // With only a major given, conda has to wait until the wheels have decided the minor.
            None => {
                let wheels = fetch_wheels()?;
                let conda = fetch_conda(version_in(&wheels))?;
                (wheels, conda)
            }
        };
        Ok(Fetched { version: version_in(&wheels), wheels, conda })
    }

    /// Adds the fetched packages to the toolkit as new layers, or creates the toolkit. Returns its
    /// root. The layers are moved into place only after they have been checked.
    pub fn install(&self, fetcher: &Fetcher<'_>, fetched: &Fetched) -> Result<PathBuf> {
        let folder = storage::toolkits(fetcher.system)?;
        let (root, partial) =
            (folder.join(fetched.version.release().to_string()), Partial::new_in(&folder));
        let earlier = self.existing.iter().flat_map(|toolkit| files::versioned(&toolkit.root, ""));
        let mut numbers = earlier.map(|(_, number)| number.major()).max().unwrap_or(0) + 1..;
        let mut fill = |packages: &[ExactPackage], manifests: &[Manifest], records: &[_]| {
            let name = numbers.next().unwrap_or_default().to_string();
            Layer(partial.path().join(&name)).fill(
                fetcher,
                packages,
                manifests,
                &root.join(name),
                records,
            )
        };
        if let Some((manifest, packages)) = &fetched.wheels {
            let order = self.order();
            let components =
                order.extras.iter().map(String::as_str).chain(order.add_ons.keys().copied());
            let list = String::from_iter(components.map(|name| format!("{name}\n")));
            fill(packages, std::slice::from_ref(manifest), &[(COMPONENTS, list)])?;
        }
        if let (manifests, packages @ [_, ..]) = (&fetched.conda.0, &fetched.conda.1[..]) {
            fill(packages, manifests, &[])?;
        }
        check(fetcher.system, partial.path(), &self.parts)?;

        match self.existing {
            None => partial.publish(&root)?,
            Some(_) => _ = move_layers(partial.path(), &root)?,
        }
        Layer::all_in(&root).iter().try_for_each(Layer::record_in_toolkit).map(|()| root)
    }

    fn order(&self) -> PackageOrder {
        let mut order = PackageOrder::of(&self.parts, self.version);
        order.extras.extend(self.with_all.then(|| ALL.to_owned()));
        order
    }
}

/// Moves each layer of the toolkit `from` into the toolkit `to`, and returns the layers' new paths.
pub fn move_layers(from: &Path, to: &Path) -> Result<Vec<PathBuf>> {
    let moved = |Layer(layer)| {
        let path = to.join(files::name_of(&layer));
        std::fs::rename(layer, &path).cannot("write", &path).map(|()| path)
    };
    Layer::all_in(from).into_iter().map(moved).collect()
}

/// Runs two downloads in parallel, and returns both results.
pub fn in_parallel<A, B: Send>(
    first: impl FnOnce() -> Result<A>,
    second: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let second = scope.spawn(second);
        let first = first();
        let second = second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok((first?, second))
    })
}

/// Fails if the toolkit in `root` lacks one of the `parts` that its packages were downloaded for.
pub fn check(system: &System, root: &Path, parts: &[Entry]) -> Result<()> {
    // The wheels of a few libraries have no headers, so a library's headers are not required.
    let is_required =
        |part: &&Entry| part.kind != Kind::Header || part.component.parts[0].kind != Kind::Lib;
    match missing_parts(select(system, root).ok().as_ref(), parts).iter().find(is_required) {
        Some(part) => Err(Error::not_found(format!(
            "the downloaded packages should contain {part}, but do not"
        ))),
        None => Ok(()),
    }
}

/// Returns the `parts` that the toolkit lacks, or has only from another release than its own.
pub fn missing_parts(toolkit: Option<&Toolkit>, parts: &[Entry]) -> Vec<Entry> {
    let toolkit = toolkit.map(Toolkit::for_building);
    let has = |toolkit: &Toolkit, part: Entry| {
        toolkit.pick(part).is_some_and(|found| {
            part.component.is_add_on()
                || found
                    .cuda()
                    .zip(toolkit.cuda())
                    .is_none_or(|(part_release, release)| part_release.agrees_with(&release))
        })
    };
    parts
        .iter()
        .copied()
        .filter(|part| !toolkit.as_ref().is_some_and(|toolkit| has(toolkit, *part)))
        .collect()
}

/// Selects the toolkit in `root` alone, ignoring the user's environment variables.
pub fn select(system: &System, root: &Path) -> Result<Toolkit> {
    let of_components = cudascout_catalog::components().filter_map(|component| component.variable);
    let variables = Setting::ALL.into_iter().filter_map(Setting::variable).chain(of_components);
    let system = variables.fold(system.clone(), |system, name| system.with_var(name, ""));
    Request::of(Options::default(), system).toolkit(root).find()
}
