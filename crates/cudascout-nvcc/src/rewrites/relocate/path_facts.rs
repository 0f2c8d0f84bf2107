//! Path facts: the conditions under which a cached result is reused only if certain folders have
//! not moved.

use cudascout_action::{Fact, FactContext};
use cudascout_base::distinct;

use super::{Folders, real_path_string};
use crate::byte_search;
use crate::headers::preprocessed::{self, Marker};
use crate::headers::{SearchPath, executed};
use crate::toolchain::Family;

/// The names of the settings that path facts compare. Each name is also the message that explains a
/// cache miss, and is stored in the cache.
const PROJECT: &str = "the project has moved, and its path can reach the output";
const TOOLKIT: &str = "the toolkit has moved, and its path can reach the output";
const WORKING_FOLDER: &str = "the current folder is another, and its path can reach the output";
const REAL_PATHS: &str = "a folder has moved, and the result depends on its real path";

/// The compiler builtins that are the only ways for code to learn its own file's path after
/// preprocessing.
const LOCATION_BUILTINS: [&str; 2] = ["__builtin_FILE", "__builtin_source_location"];

impl Folders {
    /// Returns the current value of each setting that a path fact can compare: the paths of the
    /// project, the toolkit and the current folder, and the real paths behind fixed names.
    pub fn settings(&self) -> [(&'static str, String); 4] {
        let shown = |path: &String| match self.fixed_names.fixed(path) {
            // gcc names a header by the shorter of two paths, so the real path's length matters.
            // `--portable` turns that off.
            Some(name) if !self.fixed_names.is_portable => format!("{name} {}", path.len()),
            name => name.unwrap_or_else(|| path.clone()),
        };
        let all_shown = |paths: &[String]| format!("{:?}", Vec::from_iter(paths.iter().map(shown)));
        let (toolkit, project) = self.roots.folders().split_at(self.toolkit_count);
        [
            (PROJECT, all_shown(project) + &shown(&self.real_source)),
            (TOOLKIT, all_shown(toolkit)),
            (WORKING_FOLDER, shown(&self.working_folder)),
            (REAL_PATHS, format!("{:?}", Vec::from_iter(self.fixed_names.real_folders()))),
        ]
    }

    /// Returns whether `fact` is a path fact that would most likely still be true under
    /// `--portable`.
    pub fn is_avoidable_path_fact(fact: &Fact) -> bool {
        let Fact::Setting { name, .. } = fact else { return false };
        [PROJECT, TOOLKIT, WORKING_FOLDER].contains(&name.as_str())
    }

    /// Returns facts that allow reuse only while all the call's folders appear under the same paths
    /// in the output. A folder with a fixed name may still move.
    pub fn require_same_output_paths(&self, context: &FactContext<'_>) -> Vec<Fact> {
        [PROJECT, TOOLKIT, WORKING_FOLDER].map(|name| context.setting_fact(name)).into()
    }

    /// Returns facts that allow reuse only while none of the call's folders has moved, even one
    /// with a fixed name.
    pub fn require_same_real_paths(&self, context: &FactContext<'_>) -> Vec<Fact> {
        [self.require_same_output_paths(context), vec![context.setting_fact(REAL_PATHS)]].concat()
    }

    /// Returns the conditions on folder paths that follow from the kind of host compiler, and from
    /// whether the call has debug information.
    pub fn path_facts_of_compiler(
        &self,
        family: Family,
        has_debug: bool,
        context: &FactContext<'_>,
    ) -> Vec<Fact> {
        match family {
            Family::Gcc if !has_debug => Vec::new(),
            Family::Gcc | Family::Clang => self.require_same_output_paths(context),
            Family::Other => self.require_same_real_paths(context),
        }
    }

    /// Returns the fact that the project's path is unchanged. A result needs it if it contains the
    /// module ID, which has a hash of the source's path.
    pub fn require_same_project_path(&self, context: &FactContext<'_>) -> Fact {
        context.setting_fact(PROJECT)
    }

    /// Returns facts that allow reuse only while the folders with these root indices have not
    /// moved. One root fixes all the project's folders, or all the toolkit's: which path gcc gives
    /// a header can depend on the lengths of the others.
    pub fn require_unmoved_roots(
        &self,
        roots: impl IntoIterator<Item = usize>,
        context: &FactContext<'_>,
    ) -> Vec<Fact> {
        let name = |root: usize| match self.fixed_names.fixed(&self.roots.folders()[root]) {
            Some(_) => REAL_PATHS,
            None if root < self.toolkit_count => TOOLKIT,
            None => PROJECT,
        };
        distinct(roots.into_iter().map(name))
            .iter()
            .map(|name| context.setting_fact(name))
            .collect()
    }

    /// Returns facts that keep a folder from moving if preprocessed source contains its path, as
    /// from `__FILE__`, or can read it with `__builtin_FILE`.
    pub fn path_facts_of_source(&self, source: &[u8], context: &FactContext<'_>) -> Vec<Fact> {
        // A path in a line marker, or in an `#include` that `-dI` printed, is not code and may
        // change freely.
        let is_code =
            |line: &&[u8]| Marker::read(line).is_none() && executed::include_in(line).is_none();
        let with_paths = preprocessed::lines(source).filter(|line| line.contains(&b'/'));
        let mut facts = self.require_unmoved_roots(
            self.roots_in(&Vec::from_iter(with_paths.filter(is_code)).concat()),
            context,
        );
        if LOCATION_BUILTINS.iter().any(|name| byte_search::contains(source, name)) {
            facts.extend(self.require_same_output_paths(context));
        }
        facts
    }

    /// Returns facts that keep each folder from moving whose path appears in `bytes`, such as a
    /// compiler's messages.
    pub fn path_facts_of_bytes(&self, bytes: &[u8], context: &FactContext<'_>) -> Vec<Fact> {
        let mut facts = self.require_unmoved_roots(self.roots_in(bytes), context);
        if byte_search::contains(bytes, &self.working_folder) {
            facts.push(context.setting_fact(WORKING_FOLDER));
        }
        facts
    }

    /// Returns facts that keep each folder from moving whose path appears in a host object file.
    /// Prefix maps miss some paths, such as those of sanitizers. If the object cannot be searched,
    /// no folder may move.
    pub fn path_facts_of_object(
        &self,
        object: &[u8],
        args: &[String],
        context: &FactContext<'_>,
    ) -> Vec<Fact> {
        let is_compressed =
            args.iter().any(|arg| arg.starts_with("-gz") || arg.contains("compress-debug"));
        let has_ir = !object.starts_with(b"\x7fELF")
            || [".gnu.lto_", ".gnu.offload_lto_", ".llvm."]
                .iter()
                .any(|name| byte_search::contains(object, name));
        if is_compressed || has_ir {
            self.require_same_real_paths(context)
        } else {
            self.require_unmoved_roots(self.roots_in(object), context)
        }
    }

    /// Returns facts that no movable folder (root) contains one of the host compiler's default
    /// include folders, now or in a later call. A root that does contain one must not move.
    ///
    /// The default folders would not move with such a root, and they keep their position in the
    /// include path even if a flag names them.
    pub fn facts_of_built_in_folders(
        &self,
        built_in: &SearchPath,
        context: &FactContext<'_>,
    ) -> Vec<Fact> {
        let spelled = built_in.folders.iter().chain(&built_in.nonexistent);
        let facts = |folder: String| match self.roots.containing(&folder) {
            Some(root) => self.require_unmoved_roots([root], context),
            None => vec![Fact::OutsideRoots(folder)],
        };
        spelled
            .flat_map(|folder| [folder.clone(), real_path_string(folder)])
            .flat_map(facts)
            .collect()
    }

    /// Returns the indices of the roots (the call's movable folders) whose paths appear in `bytes`.
    fn roots_in(&self, bytes: &[u8]) -> Vec<usize> {
        let roots = self.roots.folders();
        // The toolkit may be inside the project. A toolkit path then does not count as a mention of
        // the project.
        let is_in_inner_root = |path: &[u8], outer: &str| {
            roots.iter().filter(|inner| inner.len() > outer.len()).any(|inner| {
                path.strip_prefix(inner.as_bytes()).is_some_and(|rest| rest.starts_with(b"/"))
            })
        };
        let is_mentioned = |root: &str| {
            let is_this_root = |at: usize| {
                let is_longer_name = bytes
                    .get(at + root.len())
                    .is_some_and(|next| byte_search::is_identifier_byte(*next));
                !is_longer_name
                    && !is_in_inner_root(&bytes[at..], root)
                    && !self.fixed_names.is_part_of_name(bytes, at)
            };
            memchr::memmem::find_iter(bytes, root).any(is_this_root)
        };
        (0..roots.len()).filter(|&number| is_mentioned(&roots[number])).collect()
    }
}
