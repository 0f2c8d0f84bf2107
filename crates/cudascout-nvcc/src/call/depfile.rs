//! The dependency file that a compiler command asks for with `-MD` or `-MMD`.

use std::path::PathBuf;

use super::{Call, Driver, Role};

/// Where and how to write a dependency file: a Make rule that lists the headers behind an output.
pub struct Depfile {
    pub path: PathBuf,
    /// The rule's target, as the compiler writes it. gcc and clang escape it for Make, unless it
    /// comes from `-MT`.
    pub target: String,
    pub lists_system_headers: bool,
    /// Whether each header also gets an empty rule (`-MP`), so that Make does not fail when the
    /// header is deleted.
    pub has_empty_rules: bool,
}

impl Call {
    /// Returns the dependency file that the call asks for, if any.
    pub(crate) fn depfile(&self) -> Option<Depfile> {
        let has_md = self.has_switch(&["MD", "generate-dependencies-with-compile"]);
        let has_mmd = self.has_switch(&["MMD", "generate-nonsystem-dependencies-with-compile"]);
        let stated = |role| self.values(role).next().map(str::to_owned);
        let target = stated(Role::DepfileTarget);
        let is_escaped = self.driver == Driver::Host && !self.has_switch(&["MT"]);
        let target = target.unwrap_or_else(|| self.stated_output_or("o").display().to_string());
        (has_md || has_mmd).then(|| Depfile {
            path: stated(Role::DepfilePath)
                .map_or(self.output().with_extension("d"), PathBuf::from),
            target: if is_escaped { Depfile::escaped(&target) } else { target },
            lists_system_headers: !has_mmd,
            has_empty_rules: self.has_switch(&["MP", "generate-dependency-targets"]),
        })
    }
}

impl Depfile {
    /// Escapes a path as gcc and clang do in a dependency file.
    pub fn escaped(path: &str) -> String {
        path.replace(' ', "\\ ").replace('#', "\\#").replace('$', "$$")
    }
}
