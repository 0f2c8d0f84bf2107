//! The shared libraries of a program. Most of clang is in them, and so are gcc's arithmetic and the maths
//! functions with which cicc folds constants.

use cudascout_action::{Context, Fact};
use cudascout_base::{System, files};

use super::programs;

/// What glibc's loader would load for a program. A static program has none.
#[derive(Default)]
pub struct Libraries {
    /// The path of the loader itself.
    pub loader: Option<String>,
    /// The name by which each library is asked for, and its path.
    pub found: Vec<(String, String)>,
}

impl Libraries {
    /// Adds to `facts` why no others are found.
    pub fn of(
        program: &str,
        of_step: &System,
        context: &Context<'_>,
        facts: &mut Vec<Fact>,
    ) -> Self {
        // With this variable, the loader lists the libraries and does not start the program.
        let mut command = of_step.command(program);
        let listed = command.arg("--version").env("LD_TRACE_LOADED_OBJECTS", "1").output();
        let listed = listed.map(|run| run.stdout).unwrap_or_default();

        let mut libraries = Self::default();
        for line in String::from_utf8_lossy(&listed).lines() {
            let Some((line, _address)) = line.trim().rsplit_once(" (") else { continue };
            let (name, path) = line.split_once(" => ").unwrap_or((line, line));
            if files::name_of(path.as_ref()).starts_with("ld-linux") {
                libraries.loader = Some(path.to_owned());
            } else if name != path {
                programs::find("LD_LIBRARY_PATH", name, of_step, context, facts);
                libraries.found.push((name.to_owned(), path.to_owned()));
            }
        }
        libraries
    }

    /// The paths of the libraries, without the loader.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.found.iter().map(|(_, path)| &**path)
    }
}
