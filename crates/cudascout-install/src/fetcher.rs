//! Getting packages into the store.

use cudascout_base::{Error, Platform, Result, System, vars};
use cudascout_engine::ExactPackage;
use cudascout_store::{Lock, disk};

use crate::store::{Manifest, Store};
use crate::{conda, trust, wheels};

/// Hears of each slow stage before it starts.
pub type Announce<'a> = &'a (dyn Fn(&str) + Sync);

/// It holds the lock on the store, which is taken before that on any folder of toolkits.
pub struct Fetcher<'a> {
    pub system: &'a System,
    pub store: Store,
    pub announce: Announce<'a>,
    /// Whether the packages are named by a lock that may be a stranger's.
    pub is_untrusted: bool,
    _lock: Lock,
}

impl<'a> Fetcher<'a> {
    /// It waits for any other install.
    pub fn new(system: &'a System, announce: Announce<'a>) -> Result<Self> {
        let store = Store::new(system)?;
        let lock = disk::take_over(&store.folder).map_err(|error| {
            error.with_help(format!(
                "install as that folder's owner, or set {} to one of your own",
                vars::DIR
            ))
        })?;
        Ok(Self { system, store, announce, is_untrusted: false, _lock: lock })
    }

    /// Makes sure that the store has these packages, which are all wheels or all conda's.
    pub fn fetch(&self, packages: &[ExactPackage]) -> Result<Vec<Manifest>> {
        // Wheels that no lock named have no hashes, and were stored together.
        if packages.iter().any(|package| package.sha256.is_empty()) {
            let stored = self.store.package(&lines_of(packages));
            let pinned = Vec::from_iter(
                packages.iter().map(|wheel| format!("{}=={}", wheel.name, wheel.version)),
            );
            let fetch = || self.fetch_wheels(&[vec!["--no-deps".to_owned()], pinned].concat(), &[]);
            return Ok(vec![stored.map_or_else(|| fetch().map(|(manifest, _)| manifest), Ok)?]);
        }
        match self.is_untrusted {
            true => {
                trust::fetch_only_what_the_catalog_leads_to(packages, &|some| self.fetch_each(some))
            }
            false => self.fetch_each(&trust::without_python_libraries(packages)),
        }
    }

    /// Has the installer choose the wheels for some requirements. Gives them as one package, and what they are.
    /// It is an error if the metapackage lacks one of `extras`.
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
        let manifest = self.store.take_folder(staging.path())?;
        self.store.save_package(&lines_of(&packages), &manifest)?;
        self.store.save_answer(&question, &lines_of(&packages))?;
        Ok((manifest, packages))
    }

    /// The conda packages for some specs. Without a network, they are those of the last time.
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
        (self.announce)("fetching the list of conda-forge's packages");
        let packages = conda::solve(self.system, platform, cuda_major, specs, &[])?;
        self.store.save_answer(&question, &lines_of(&packages)).map(|()| packages)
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
        (self.announce)(&format!(
            "fetching {} from {}",
            names(packages),
            if first.is_conda() { "conda-forge" } else { "the index of wheels" }
        ));
        let manifests = match first.is_conda() {
            true => conda::download(self.system, &self.store, packages)?,
            false => wheels::download(self.system, &self.store, packages)?,
        };
        for (package, manifest) in packages.iter().zip(&manifests) {
            self.store.save_package(&package.to_string(), manifest)?;
        }
        Ok(manifests)
    }

    fn earlier_answer(&self, question: &str, subject: &str) -> Result<Vec<ExactPackage>> {
        let answer = self.store.answer(question).ok_or_else(|| not_downloaded(subject))?;
        Ok(answer.lines().map(|line| ExactPackage::parse(line.trim_end())).collect())
    }

    fn is_offline(&self) -> bool {
        self.system.is_on(vars::OFFLINE)
    }
}

/// One package on each line.
pub fn lines_of(packages: &[ExactPackage]) -> String {
    packages.iter().map(|package| format!("{}\n", package.to_string().trim_end())).collect()
}

/// The first few names, and how many more there are.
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
    let help = "where there is a network, run the same install with --download-only, and copy its `store-v1` here";
    Error::not_found(format!("the store lacks {what}, and the network may not be used"))
        .with_help(help.to_owned())
}
