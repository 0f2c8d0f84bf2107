//! What a home should hold.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cudascout_base::{Error, Os, System, Version, files, storage};
use cudascout_catalog::Kind;
use cudascout_engine::{Resolution, ResolvedPart, nix, site_packages_of};

use super::item::Item;
use super::{compiler_id, copies, headers, libraries, texts};

/// Within `include` and `lib64`: links to the same entries. See [`super::Home::implicit`].
pub const IMPLICIT: &str = "implicit";

/// Whether builds can do without the item of this name.
pub fn is_optional(name: &str) -> bool {
    let folder = name.split('/').nth(1);
    name.starts_with("bin/ptxas")
        || [copies::ORIGINALS, compiler_id::FILE].contains(&name)
        || folder.is_some_and(|folder| [IMPLICIT, "stubs", "pkgconfig"].contains(&folder))
}

pub fn is_shown_implicitly(name: &str) -> bool {
    ![IMPLICIT, "stubs", "pkgconfig", "cmake"].contains(&name)
}

#[derive(Default)]
pub struct Plan {
    /// By path in the home, with `/` between names.
    pub items: BTreeMap<String, Item>,
    pub release: Option<Version>,
    /// The folders without which the home is of no use.
    pub roots: Vec<PathBuf>,
    /// Why it has no driver stub. The rest of a home is of use without one.
    pub stub_failure: Option<Error>,
}

impl Plan {
    pub fn of(resolution: &Resolution, system: &System, homes: &Path) -> Self {
        // Meson wants the version files to agree with nvcc, which the runtime's headers do.
        let runtime_headers = resolution.part(Kind::Header, "cudart");
        let release = runtime_headers.and_then(|headers| headers.cuda).or(resolution.cuda);
        let mut plan = Self { release, ..Self::default() };

        if let Some(ptxas) =
            resolution.part(Kind::Tool, "ptxas").filter(|_| system.host().os() == Os::Linux)
        {
            plan.lead_clang_home(&ptxas.path);
        }
        resolution.of_kind(Kind::Tool).for_each(|tool| plan.add_tool(tool));
        headers::add(&mut plan, resolution);
        libraries::add(&mut plan, resolution, system, homes);
        release.inspect(|release| plan.add_version_files(*release));
        if system.target().os() == Os::Linux {
            ["include", "lib64"].into_iter().for_each(|folder| plan.add_implicit(folder));
            plan.add_aliases(system.target().folder_names());
        }
        copies::replace_links_to_headers(&mut plan.items);
        plan
    }

    /// Adds an item, unless an earlier one has its place.
    pub fn add(&mut self, path: impl Into<String>, item: Item) {
        self.items.entry(path.into()).or_insert(item);
    }

    /// Links `target` into `folder` under its own name.
    pub fn link_into(&mut self, folder: &str, target: &Path) {
        self.add(format!("{folder}/{}", files::name_of(target)), Item::Link(target.to_owned()));
    }

    fn add_tool(&mut self, tool: &ResolvedPart) {
        self.link_into(if tool.entry.name == "cicc" { "nvvm/bin" } else { "bin" }, &tool.path);
        // nvcc takes the folder that it was started from for its own, so the files beside it must be there.
        if tool.entry.name == "nvcc" {
            let siblings = [
                "nvcc.profile",
                "crt",
                "__nvcc_device_query",
                "__nvcc_device_query.exe",
                "tileiras",
            ];
            for path in siblings
                .map(|name| tool.path.with_file_name(name))
                .iter()
                .filter(|path| path.exists())
            {
                self.link_into("bin", path);
            }
        }
    }

    /// clang takes the folder above the real ptxas for the toolkit. Where that has no headers, as in
    /// conda or in CUDA 12's wheels, the home gets a script in place of a link.
    fn lead_clang_home(&mut self, ptxas: &Path) {
        let real = files::real_or_same(ptxas);
        let is_whole =
            real.ancestors().nth(2).is_some_and(|root| root.join("include/cuda.h").exists());
        let Some(quoted) =
            ptxas.to_str().and_then(|path| shlex::try_quote(path).ok()).filter(|_| !is_whole)
        else {
            return;
        };
        self.add("bin/ptxas", Item::Script(storage::script_for(&quoted)));
        self.add(format!("bin/ptxas.{}", storage::BEHIND_SCRIPT), Item::Link(ptxas.to_owned()));
    }

    fn add_version_files(&mut self, release: Version) {
        let version = format!("{}.{}.0", release.major(), release.minor().unwrap_or(0));
        self.add("version.txt", Item::Text(texts::version_txt(&version)));
        self.add("version.json", Item::Text(texts::version_json(&version)));
    }

    fn add_implicit(&mut self, folder: &str) {
        let within = format!("{folder}/");
        let names = self.items.keys().filter_map(|path| path.strip_prefix(&within));
        for name in Vec::from_iter(names.filter(|name| !name.contains('/')).map(str::to_owned)) {
            self.add(format!("{within}{IMPLICIT}/{name}"), Item::Link(Path::new("..").join(name)));
        }
    }

    /// The other names that tools know the same folders by.
    fn add_aliases(&mut self, targets: &[&str]) {
        let mut aliases = vec![("lib".to_owned(), "lib64")];
        for target in targets {
            let folders =
                [("include", "include"), ("lib", "lib64"), ("bin", "bin"), ("nvvm", "nvvm")];
            aliases.extend(folders.map(|(name, real)| (format!("targets/{target}/{name}"), real)));
        }
        if self.items.contains_key("lib64/libcupti.so") {
            aliases.extend(["include", "lib64"].map(|name| (format!("extras/CUPTI/{name}"), name)));
        }
        for (alias, real) in aliases {
            if self.items.keys().any(|path| path.starts_with(real)) {
                let up = "../".repeat(alias.matches('/').count());
                self.add(alias, Item::Link(format!("{up}{real}").into()));
            }
        }
    }
}

/// Whether all that is in a folder is CUDA's, as it is not in `/usr/include` or conda's `lib`.
pub fn is_dedicated(folder: &Path) -> bool {
    let is_ours = |name: &str| matches!(name, "targets" | "nvvm" | "CUPTI");
    let is_toolkit = |root: &Path| {
        let mut names = root.ancestors().take(2).map(|at| files::name_of(at).to_ascii_lowercase());
        names.any(|name| name.split(|c: char| !c.is_ascii_alphabetic()).next() == Some("cuda"))
            && root.join("nvvm").is_dir()
            && !cudascout_engine::is_conda_environment(root)
    };
    folder.ancestors().skip(1).take(2).any(|at| is_ours(files::name_of(at)))
        || folder.parent().is_some_and(is_toolkit)
        || folder.parent().is_some_and(nix::is_marked)
        || site_packages_of(folder).is_some()
}
