//! Working out where each of a toolkit's files goes in its generated `CUDA_HOME` (its home).

use std::path::Path;

use cudascout_base::{Os, System, Version, files, storage};
use cudascout_catalog::Kind;
use cudascout_engine::{Resolution, ResolvedPart};

use super::item::Item;
use super::plan::{IMPLICIT, Plan};
use super::{copies, headers, libraries, texts};

/// Returns the plan of a home for the selected parts. Driver stubs that have to be generated are
/// kept below `homes`.
pub fn plan(resolution: &Resolution, system: &System, homes: &Path) -> Plan {
    // Meson checks the version files against nvcc, and the runtime's headers have nvcc's release.
    let runtime_headers = resolution.part(Kind::Header, "cudart");
    let release = runtime_headers.and_then(|headers| headers.cuda).or(resolution.cuda);
    let mut plan = Plan { release, ..Plan::default() };

    if system.host().os() == Os::Linux
        && let Some(ptxas) = resolution.part(Kind::Tool, "ptxas")
    {
        wrap_ptxas_for_clang(&mut plan, &ptxas.path);
    }
    for tool in resolution.of_kind(Kind::Tool) {
        add_tool(&mut plan, tool);
    }
    headers::add(&mut plan, resolution);
    libraries::add(&mut plan, resolution, system, homes);
    if let Some(release) = release {
        add_version_files(&mut plan, release);
    }
    if system.target().os() == Os::Linux {
        add_implicit_mirror(&mut plan, "include");
        add_implicit_mirror(&mut plan, "lib64");
        add_aliases(&mut plan, system.target().folder_names());
    }
    copies::replace_links_to_headers(&mut plan.items);
    plan
}

fn add_tool(plan: &mut Plan, tool: &ResolvedPart) {
    plan.link_into(if tool.entry.name == "cicc" { "nvvm/bin" } else { "bin" }, &tool.path);
    // nvcc looks for these files in the folder that it was started from: the home's `bin`.
    if tool.entry.name == "nvcc" {
        let siblings =
            ["nvcc.profile", "crt", "__nvcc_device_query", "__nvcc_device_query.exe", "tileiras"];
        for path in
            siblings.map(|name| tool.path.with_file_name(name)).iter().filter(|path| path.exists())
        {
            plan.link_into("bin", path);
        }
    }
}

/// Makes clang detect the home as its CUDA toolkit.
///
/// clang resolves the symlinks of the ptxas on `PATH`, and takes the folder above for the toolkit.
/// If that folder has no headers, as in conda or CUDA 12's wheels, the home gets a wrapper script
/// for ptxas instead of a link.
fn wrap_ptxas_for_clang(plan: &mut Plan, ptxas: &Path) {
    let real = files::real_or_same(ptxas);
    if real.ancestors().nth(2).is_some_and(|root| root.join("include/cuda.h").exists()) {
        return;
    }
    let Some(quoted) = ptxas.to_str().and_then(|path| shlex::try_quote(path).ok()) else { return };
    plan.add("bin/ptxas", Item::Script(storage::script_for(&quoted)));
    plan.add(
        format!("bin/ptxas.{}", storage::REAL_PROGRAM_EXTENSION),
        Item::Link(ptxas.to_owned()),
    );
}

fn add_version_files(plan: &mut Plan, release: Version) {
    let version = format!("{}.{}.0", release.major(), release.minor().unwrap_or(0));
    plan.add("version.txt", Item::Text(texts::version_txt(&version)));
    plan.add("version.json", Item::Text(texts::version_json(&version)));
}

/// Adds a link in `folder/implicit` to each entry of `folder`.
fn add_implicit_mirror(plan: &mut Plan, folder: &str) {
    let prefix = format!("{folder}/");
    let names = plan.items.keys().filter_map(|path| path.strip_prefix(&prefix));
    for name in Vec::from_iter(names.filter(|name| !name.contains('/')).map(str::to_owned)) {
        plan.add(format!("{prefix}{IMPLICIT}/{name}"), Item::Link(Path::new("..").join(name)));
    }
}

/// Adds the other paths at which tools expect the home's folders, such as `lib` for `lib64`.
fn add_aliases(plan: &mut Plan, targets: &[&str]) {
    let mut aliases = vec![("lib".to_owned(), "lib64")];
    for target in targets {
        let folders = [("include", "include"), ("lib", "lib64"), ("bin", "bin"), ("nvvm", "nvvm")];
        aliases.extend(folders.map(|(name, real)| (format!("targets/{target}/{name}"), real)));
    }
    if plan.items.contains_key("lib64/libcupti.so") {
        aliases.extend(["include", "lib64"].map(|name| (format!("extras/CUPTI/{name}"), name)));
    }
    for (alias, real) in aliases {
        if plan.items.keys().any(|path| path.starts_with(real)) {
            let up = "../".repeat(alias.matches('/').count());
            plan.add(alias, Item::Link(format!("{up}{real}").into()));
        }
    }
}
