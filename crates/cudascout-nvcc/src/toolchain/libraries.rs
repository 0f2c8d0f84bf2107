//! Finds the shared libraries of a compiler, since they affect its output. They contain most of
//! clang, gcc's arithmetic, and the maths functions with which cicc folds constants.

use cudascout_action::{Fact, FactContext};
use cudascout_base::{System, files};

use super::programs;

/// What glibc's loader would load for a program. A static program has none.
#[derive(Default)]
pub struct Libraries {
    /// The path of the loader itself.
    pub loader: Option<String>,
    /// Each library's requested name, such as `libm.so.6`, and the path where it was found.
    pub found: Vec<(String, String)>,
}

impl Libraries {
    /// Lists the libraries of `program` in the environment `step_env`. Adds to `facts` the
    /// conditions under which `LD_LIBRARY_PATH` gives the same libraries again.
    pub fn of(
        program: &str,
        step_env: &System,
        context: &FactContext<'_>,
        facts: &mut Vec<Fact>,
    ) -> Self {
        // With `LD_TRACE_LOADED_OBJECTS`, the loader lists the libraries and does not start the
        // program.
        let mut command = step_env.command(program);
        let listed = command.arg("--version").env("LD_TRACE_LOADED_OBJECTS", "1").output();
        let listed = listed.map(|run| run.stdout).unwrap_or_default();

        let mut libraries = Self::default();
        for line in String::from_utf8_lossy(&listed).lines() {
            let Some((line, _address)) = line.trim().rsplit_once(" (") else { continue };
            let (name, path) = line.split_once(" => ").unwrap_or((line, line));
            if files::name_of(path.as_ref()).starts_with("ld-linux") {
                libraries.loader = Some(path.to_owned());
            } else if name != path {
                programs::find("LD_LIBRARY_PATH", name, step_env, context, facts);
                libraries.found.push((name.to_owned(), path.to_owned()));
            }
        }
        libraries
    }

    /// Returns the paths of the libraries, without the loader.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.found.iter().map(|(_, path)| &**path)
    }
}
