//! Support for `doctor --report`: the system's software versions, and redaction of personal names.

use std::path::Path;

use cudascout_base::{System, files};

use crate::machine::Machine;

impl Machine {
    /// Returns a line each for the operating system, kernel, glibc, gcc and Python, if its version
    /// can be read.
    pub fn software_versions(&self) -> Vec<String> {
        let system = &self.system;
        let name = read(system, "/etc/os-release").and_then(|text| {
            Some(
                text.lines()
                    .find_map(|line| line.strip_prefix("PRETTY_NAME="))?
                    .trim_matches('"')
                    .to_owned(),
            )
        });
        let kernel =
            read(system, "/proc/sys/kernel/osrelease").map(|release| format!("Linux {release}"));
        let first_line = |program: &Path| {
            let output = system.command(program).arg("--version").output().ok()?;
            Some(String::from_utf8_lossy(&output.stdout).lines().next()?.to_owned())
        };
        let programs = ["ldd", "gcc"].into_iter().filter_map(|name| system.programs(name).next());
        let interpreter = self.python.as_ref().map(|python| python.interpreter());
        let programs = programs
            .chain(interpreter.filter(|program| !self.is_in_untrusted_environment(program)));
        name.into_iter()
            .chain(kernel)
            .chain(programs.filter_map(|program| first_line(&program)))
            .collect()
    }
}

/// Replaces the user's home folder, the user name and the host name in the paths of a text.
pub struct Redactor {
    /// Each string to hide and its placeholder, the longest first.
    secrets: Vec<(String, &'static str)>,
}

impl Redactor {
    /// Makes a redactor for the user and the host of `system`.
    pub fn new(system: &System) -> Self {
        let homes = system.home().into_iter().flat_map(|home| [files::real_or_same(&home), home]);
        let homes: Vec<_> = homes.filter(|home| home.parent().is_some()).collect();
        let users = ["USER", "LOGNAME", "USERNAME", "SUDO_USER"]
            .into_iter()
            .filter_map(|name| system.text_var(name));
        let users = users.chain(homes.iter().map(|home| files::name_of(home).to_owned()));
        let hosts =
            ["HOSTNAME", "COMPUTERNAME"].into_iter().filter_map(|name| system.text_var(name));
        let hosts = hosts.chain(read(system, "/proc/sys/kernel/hostname"));
        let hosts =
            hosts.flat_map(|host| [host.split('.').next().unwrap_or_default().to_owned(), host]);

        let homes =
            homes.iter().map(|home| (home.components().as_path().display().to_string(), "~"));
        let mut secrets: Vec<_> = homes
            .chain(users.map(|user| (user, "<user>")))
            .chain(hosts.map(|host| (host, "<host>")))
            .collect();
        secrets.retain(|(secret, _)| !secret.is_empty());
        secrets.sort_by_key(|(secret, _)| std::cmp::Reverse(secret.len()));
        Self { secrets }
    }

    /// Returns `text` with each line redacted from its first path on. Only paths can hold the
    /// names, and elsewhere a user called `nvidia` would garble the names of wheels.
    pub fn redact(&self, text: &str) -> String {
        let line = |line: &str| {
            let (before_path, path) = line.split_at(
                line.find(['/', '\\']).map_or(line.len(), |at| line[..at].rfind(' ').unwrap_or(0)),
            );
            let path = self.secrets.iter().fold(path.to_owned(), |path, (secret, placeholder)| {
                replace_words(&path, secret, placeholder)
            });
            before_path.to_owned() + &path
        };
        text.split_inclusive('\n').map(line).collect()
    }
}

/// Replaces `word`, ignoring ASCII case. A word of under five bytes is not replaced inside a longer
/// word, or the user name `li` would garble `lib`.
fn replace_words(text: &str, word: &str, placeholder: &str) -> String {
    let (mut replaced, mut done) = (String::new(), 0);
    for (at, _) in text.to_ascii_lowercase().match_indices(&word.to_ascii_lowercase()) {
        let end = at + word.len();
        let is_joined = text[..at].ends_with(char::is_alphabetic)
            || text[end..].starts_with(char::is_alphabetic);
        if !is_joined || word.len() >= 5 {
            replaced.extend([&text[done..at], placeholder]);
            done = end;
        }
    }
    replaced + &text[done..]
}

fn read(system: &System, path: &str) -> Option<String> {
    Some(files::read_text(&system.under_sysroot(path))?.trim().to_owned())
}
