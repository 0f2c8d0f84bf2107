//! Symbol versions, such as `GLIBC_2.38`, that a file needs and its library lacks.

use cudascout_base::Version;
use cudascout_binary::graph::Node;

use super::faults::Faults;
use super::reader::without_dot_dot;
use crate::finding::{Code, Finding};
use crate::fix::Fix;

impl Faults<'_> {
    /// Reports each library that lacks a symbol version which `node` needs, naming the newest such
    /// version.
    pub(super) fn check_symbol_versions(&self, node: &Node) -> Vec<Finding> {
        let mut unmet = self.graph.unmet_versions(node);
        unmet.sort_by_key(|(need, _)| {
            (&need.library, std::cmp::Reverse(Version::find_in(&need.version)))
        });
        unmet.dedup_by_key(|(need, _)| &need.library);
        unmet
            .into_iter()
            .filter_map(|(need, library)| self.missing_version(node, &need.version, library))
            .collect()
    }

    /// Returns the finding for one `version` that `importer` needs and `library` lacks.
    fn missing_version(&self, importer: &Node, version: &str, library: &Node) -> Option<Finding> {
        let (chosen, module) = library.chosen.as_ref().zip(library.module.as_ref())?;
        let prefix = version.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number_of = |name: &str| Version::parse_exact(name.strip_prefix(prefix)?);
        let newest = module.versions().defined().filter_map(number_of).max();
        let newest_note =
            newest.map(|newest| format!("; its newest is {prefix}{newest}")).unwrap_or_default();
        let message = format!(
            "{} needs {version}, which {} lacks{newest_note}",
            importer.name,
            without_dot_dot(&chosen.path).display()
        );

        let defines_version = |path: &_| {
            self.open(path)
                .is_some_and(|other| other.versions().defined().any(|defined| defined == version))
        };
        let in_environment = self
            .machine
            .python
            .as_ref()
            .map(|python| python.prefix.join("lib").join(&library.name));
        let mut others =
            library.shadowed.iter().map(|copy| without_dot_dot(&copy.path)).chain(in_environment);
        // A libc works only with its own loader, so another copy is of no use.
        let is_glibc = prefix == "GLIBC_";
        if let Some(good_copy) = others.find(|other| !is_glibc && defines_version(other)) {
            let message = format!(
                "{message}. The loader finds that copy first, by {}, but {} has the version",
                chosen.via,
                good_copy.display()
            );
            return Some(
                Code::VersionMissing.error(message).fix(self.fix_to_prefer(&good_copy, library)),
            );
        }
        let is_in_conda = self.machine.conda_python().is_some();
        let finding = Code::VersionMissing.error(message);
        Some(match newest {
            Some(newest) if is_glibc => finding.advice(format_args!(
                "get a build for glibc {newest} or older, build it on this machine, or use a \
                 newer system"
            )),
            _ if library.name.starts_with("libstdc++") && is_in_conda => {
                finding.fix(Fix::InstallConda(vec!["libstdcxx>=14".to_owned()]))
            }
            _ => finding.advice(format_args!(
                "install a newer {}, or build the file that needs it on this machine",
                library.name
            )),
        })
    }
}
