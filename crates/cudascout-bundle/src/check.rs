//! Verifies a finished bundle by simulating the dynamic loader.

use std::path::Path;

use cudascout_base::{Error, ErrorKind, Result, System, files};
use cudascout_binary::graph::{Graph, Modules, Need, SystemLoader};
use cudascout_catalog::Tie;
use cudascout_inspect::Opener;

use crate::contents::Contents;

/// Checks that each program finds its libraries in `folder`, with no environment variables and no
/// system folders.
pub fn on_an_empty_machine(contents: &Contents, folder: &Path) -> Result<()> {
    let system = System::new(contents.platform).with_sysroot(folder.join("no-system"));
    let (modules, real_folder) = (Modules::default(), files::real_or_same(folder));
    let loader = SystemLoader::new(&system, &modules, &|_| false);
    let opener = Opener { loader, major: contents.major, follows_plug_ins: false };
    let programs = contents
        .programs
        .iter()
        .map(|program| folder.join("bin").join(files::name_of(&program.source)));
    for graph in programs.map(|program| Graph::of_file(&program, &opener)) {
        for node in &graph.nodes[1..] {
            let is_cuda = node.cuda.is_some_and(|name| name.entry.tie != Tie::Driver);
            let must_be_bundled = contents.libraries.contains_key(&node.name)
                || is_cuda && matches!(graph.need_for(node), Some(Need::Linked(_)));
            if must_be_bundled
                && !node.module.as_ref().is_some_and(|module| module.real.starts_with(&real_folder))
            {
                let asker = &graph.parent_of(node).name;
                let message = format!("{asker} would not find {} in the bundle", node.name);
                return Err(Error::new(ErrorKind::Load, message));
            }
        }
    }
    Ok(())
}
