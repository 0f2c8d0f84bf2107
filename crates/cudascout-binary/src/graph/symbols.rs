//! Finds the library that should define a symbol, and the symbols that no library defines.

use cudascout_base::Os;
use cudascout_catalog::LibraryName;

use super::{Graph, Node};
use crate::format::{Import, VersionNeed};

/// Returns the index in `libraries` of the library that should define `import`. Each item is a file
/// name, and the catalog's reading of that name.
pub fn owner_of<'a>(
    import: &Import,
    libraries: impl Iterator<Item = (&'a str, Option<LibraryName>)>,
) -> Option<usize> {
    // If the import names no library, the longest library name within the symbol wins:
    // `cublasLtMatmul` belongs to cuBLASLt, not cuBLAS.
    let match_length = |(library, cuda): (&str, Option<LibraryName>)| match &import.library {
        Some(stated) => library.eq_ignore_ascii_case(stated).then_some(0),
        None => {
            let name = cuda?.entry.name;
            let after_cu = import.name.strip_prefix("cu").and_then(|rest| rest.chars().next());
            match name {
                // The driver's functions are `cu` and a capital letter, as in `cuInit`.
                "cuda" => after_cu.is_some_and(char::is_uppercase).then_some(0),
                _ => import.name.contains(name).then_some(name.len()),
            }
        }
    };
    let matches =
        libraries.enumerate().filter_map(|(index, library)| Some((match_length(library)?, index)));
    matches.max().map(|(_, index)| index)
}

impl Graph {
    /// Returns the symbol versions that `node` needs and does not get, each with the library that
    /// lacks it.
    pub fn unmet_versions<'g>(&'g self, node: &'g Node) -> Vec<(&'g VersionNeed, &'g Node)> {
        let unmet = |need: &'g VersionNeed| {
            let (_, index) = node.needs.iter().find(|(asked, _)| asked.name() == need.library)?;
            let library = &self.nodes[*index];
            (!library.module.as_ref()?.versions().satisfies(&need.version))
                .then_some((need, library))
        };
        node.module.iter().flat_map(|module| &module.versions().needs).filter_map(unmet).collect()
    }

    /// Returns the imports of `node` that nothing in the graph defines.
    pub fn undefined<'n>(&self, node: &'n Node) -> Vec<&'n Import> {
        let Some(module) = &node.module else { return Vec::new() };
        let loaded =
            || self.nodes.iter().filter_map(|node| Some((&node.name, node.module.as_ref()?)));
        // Windows looks for a symbol only in the DLL that the import names; Linux, in every
        // library.
        let is_windows = module.platform.os() == Os::Windows;
        let is_defined = |import: &Import| match &import.library {
            Some(library) if is_windows => loaded()
                .filter(|(name, _)| name.eq_ignore_ascii_case(library))
                .all(|(_, module)| module.exports(&import.name)),
            _ => loaded().any(|(_, module)| module.defines(import)),
        };
        let imports = module.imports();
        let indices = node.undefined.get_or_init(|| {
            (0..imports.len()).filter(|index| !is_defined(&imports[*index])).collect()
        });
        indices.iter().map(|index| &imports[*index]).collect()
    }
}
