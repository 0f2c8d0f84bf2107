//! Downloading wheels and conda packages into the store, the folder of downloads that all toolkits
//! share.

use cudascout_base::{Error, Platform, Result, System, vars};
use cudascout_engine::ExactPackage;
use cudascout_store::{Lock, disk};

use crate::store::{Manifest, Store};
use crate::{conda, trust, wheels};

/// A callback that is given a progress message before each slow stage.
pub type OnProgress<'a> = &'a (dyn Fn(&str) + Sync);

/// Downloads wheels and conda packages, and holds the lock on the folder of downloads (the store)
/// while it exists. To avoid deadlock, that lock is always taken before the lock on any folder of
/// toolkits.
pub struct Fetcher<'a> {
    pub system: &'a System,
    pub store: Store,
    pub on_progress: OnProgress<'a>,
    /// Whether the packages come from a lock file that the user may not have reviewed. See the
    /// `trust` module.
    pub is_untrusted: bool,
    _lock: Lock,
}

impl<'a> Fetcher<'a> {
    /// Takes the store's lock, waiting for any other install to finish.
    pub fn new(system: &'a System, on_progress: OnProgress<'a>) -> Result<Self> {
        let store = Store::new(system)?;
        let lock = disk::lock_and_clean(&store.folder).map_err(|error| {
            error.with_help(format!(
                "run the install as the owner of that folder, or set {} to a writable folder",
                vars::DIR
            ))
        })?;
        Ok(Self { system, store, on_progress, is_untrusted: false, _lock: lock })
    }

    /// Returns the manifests of `packages`, downloading those that the store lacks. The packages
    /// must be all wheels or all conda packages.
    pub fn fetch(&self, packages: &[ExactPackage]) -> Result<Vec<Manifest>> {
        // Wheels that were installed without a lock file have no checksums, and are stored together
        // as one package.
        if packages.iter().any(|package| package.sha256.is_empty()) {
            let stored = self.store.package(&lines_of(packages));
            let pinned = Vec::from_iter(
                packages.iter().map(|wheel| format!("{}=={}", wheel.name, wheel.version)),
            );
            let fetch = || self.fetch_wheels(&[vec!["--no-deps".to_owned()], pinned].concat(), &[]);
            return Ok(vec![stored.map_or_else(|| fetch().map(|(manifest, _)| manifest), Ok)?]);
        }
        if self.is_untrusted {
            trust::fetch_trusted(packages, &|batch| self.fetch_each(batch))
        } else {
            self.fetch_each(&trust::without_python_libraries(packages))
        }
    }

    /// Lets uv or pip resolve and download `requirements`. Returns one manifest for all the wheels,
    /// and the list of wheels. Fails if the `cuda-toolkit` metapackage lacks one of `extras`.
    pub fn fetch_wheels(
        &self,
        requirements: &[String],
        extras: &[String],
    ) -> Result<(Manifest, Vec<ExactPackage>)> {
        let question = format!("wheels for {}: {requirements:?}", self.system.host());
        if self.is_offline() {
            let packages = self.earlier_answer(&question, &requirements.join(" "))?;
            let manifest = self.store.package(&lines_of(&packages));
            return manifest
                .map(|manifest| (manifest, packages.clone()))
                .ok_or_else(|| not_downloaded(&names(&packages)));
        }
        let staging = self.store.staging()?;
        let packages = wheels::install(self.system, staging.path(), requirements, extras)?;
        let manifest = self.store.import_folder(staging.path())?;
        self.store.save_package(&lines_of(&packages), &manifest)?;
        self.store.save_solution(&question, &lines_of(&packages))?;
        Ok((manifest, packages))
    }

    /// Returns the conda packages that satisfy `specs`. Offline, it returns the solution that was
    /// last saved for the same specs.
    pub fn solve(
        &self,
        platform: Platform,
        cuda_major: u32,
        specs: &[String],
    ) -> Result<Vec<ExactPackage>> {
        let question = format!("conda for {platform}: {specs:?}");
        if self.is_offline() {
            return self.earlier_answer(&question, &specs.join(" "));
        }
        (self.on_progress)("fetching the list of conda-forge's packages");
        let packages = conda::solve(self.system, platform, cuda_major, specs, &[])?;
        self.store.save_solution(&question, &lines_of(&packages)).map(|()| packages)
    }

    fn fetch_each(&self, packages: &[ExactPackage]) -> Result<Vec<Manifest>> {
        let stored =
            Vec::from_iter(packages.iter().map(|package| self.store.package(&package.to_string())));
        let missing = packages.iter().zip(&stored).filter(|(_, stored)| stored.is_none());
        let missing = Vec::from_iter(missing.map(|(package, _)| package.clone()));
        let mut fetched = self.download(&missing)?.into_iter();
        Ok(stored.into_iter().filter_map(|stored| stored.or_else(|| fetched.next())).collect())
    }

    fn download(&self, packages: &[ExactPackage]) -> Result<Vec<Manifest>> {
        let Some(first) = packages.first() else { return Ok(Vec::new()) };
        if self.is_offline() {
            return Err(not_downloaded(&names(packages)));
        }
        (self.on_progress)(&format!(
            "fetching {} from {}",
            names(packages),
            if first.is_conda() { "conda-forge" } else { "the Python package index" }
        ));
        let manifests = if first.is_conda() {
            conda::download(self.system, &self.store, packages)?
        } else {
            wheels::download(self.system, &self.store, packages)?
        };
        for (package, manifest) in packages.iter().zip(&manifests) {
            self.store.save_package(&package.to_string(), manifest)?;
        }
        Ok(manifests)
    }

    fn earlier_answer(&self, question: &str, subject: &str) -> Result<Vec<ExactPackage>> {
        let answer = self.store.cached_solution(question).ok_or_else(|| not_downloaded(subject))?;
        Ok(answer.lines().map(|line| ExactPackage::parse(line.trim_end())).collect())
    }

    fn is_offline(&self) -> bool {
        self.system.is_on(vars::OFFLINE)
    }
}

/// Formats the packages with one on each line.
pub fn lines_of(packages: &[ExactPackage]) -> String {
    packages.iter().map(|package| format!("{}\n", package.to_string().trim_end())).collect()
}

/// Lists the first few packages for a message, as in "a, b, c and 2 more".
fn names(packages: &[ExactPackage]) -> String {
    const SHOWN: usize = 3;
    let shown =
        Vec::from_iter(packages.iter().take(SHOWN).map(|package| &*package.name)).join(", ");
    match packages.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

fn not_downloaded(what: &str) -> Error {
    let help = "on a machine with a network, run the same install with --download-only, and copy \
                the `store-v1` folder from its data folder to this machine's";
    Error::not_found(format!(
        "the download cache lacks {what}, and offline mode forbids using the network"
    ))
    .with_help(help.to_owned())
}
