use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout::{Arch, Error, Found, Kind, Os, Platform, Request, System, Toolkit};
use tempfile::TempDir;

use crate::{bare_command, fake_binary, scratch, write};

/// A fake machine in a temporary folder. Its methods take paths as they would appear on that
/// machine, such as `/usr/local/cuda`.
pub struct Machine {
    folder: TempDir,
    pub(crate) host: Platform,
    /// The platform that the fake libraries are built for, from the next one that a test adds.
    pub(crate) builds_for: Platform,
    target: Platform,
    vars: Vec<(String, String)>,
}

impl Machine {
    pub fn linux() -> Self {
        Self::of(Os::Linux, Arch::X86_64)
    }

    pub fn windows() -> Self {
        Self::of(Os::Windows, Arch::X86_64)
    }

    pub fn of(os: Os, arch: Arch) -> Self {
        let host = Platform::new(os, arch);
        Self { folder: scratch(), host, builds_for: host, target: host, vars: Vec::new() }
    }

    /// Sets the target platform that toolkits are selected for, as in cross-compiling.
    pub fn target(self, triple: &str) -> Self {
        Self { target: triple.parse().unwrap(), ..self }
    }

    /// Sets the platform of the libraries that are added from here on.
    pub fn building_for(self, triple: &str) -> Self {
        Self { builds_for: triple.parse().unwrap(), ..self }
    }

    /// Sets a variable. Each `/` that starts a path stands for the machine's root.
    pub fn var(mut self, name: &str, value: &str) -> Self {
        self.vars.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn file(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        write(self.path(path), contents);
        self
    }

    pub fn folder(self, path: &str) -> Self {
        fs::create_dir_all(self.path(path)).unwrap();
        self
    }

    /// Adds a valid file for each of the space-separated `names`. The name decides whether it is a
    /// library, an archive, a program or a text file.
    pub fn files(self, folder: &str, names: &str) -> Self {
        names.split_whitespace().fold(self, |machine, name| {
            let path = format!("{folder}/{name}");
            match name.rsplit_once('.').map(|(_, extension)| extension) {
                _ if name.contains(".so") || name.ends_with(".dll") => machine.lib(&path, &[]),
                Some("a" | "lib") => {
                    let archive = fake_binary::archive(machine.builds_for);
                    machine.file(&path, archive)
                }
                Some("exe") => {
                    let program = fake_binary::library(machine.host, &[]);
                    machine.file(&path, program)
                }
                _ if path.contains("/include/") || name.contains('.') => machine.file(&path, "\n"),
                _ => machine.script(&path, ""),
            }
        })
    }

    /// Adds a shared library that depends on `needs`.
    pub fn lib(self, path: &str, needs: &[&str]) -> Self {
        let library = fake_binary::library(self.builds_for, needs);
        self.file(path, library)
    }

    pub fn script(self, path: &str, body: &str) -> Self {
        write(self.path(path), format!("#!/bin/sh\n{body}\n"));
        #[cfg(unix)]
        fs::set_permissions(self.path(path), std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
        self
    }

    /// Adds a symbolic link. An absolute target is not rewritten, so it points outside the fake
    /// machine.
    #[cfg(unix)]
    pub fn link(self, path: &str, target: impl AsRef<Path>) -> Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
        self
    }

    pub fn without(self, path: &str) -> Self {
        fs::remove_file(self.path(path)).or_else(|_| fs::remove_dir_all(self.path(path))).unwrap();
        self
    }

    pub fn ld_cache(self, paths: &[&str]) -> Self {
        let cache = fake_binary::ld_cache(self.builds_for.arch(), paths);
        self.file("/etc/ld.so.cache", cache)
    }

    /// Copies the machine to a folder below `parent`, creating its files in the order of `rank`.
    #[cfg(unix)]
    pub fn copy_in_order(&self, parent: &Path, rank: &impl Fn(&Path) -> u64) -> Self {
        fn copy(from: &Path, to: &Path, rank: &impl Fn(&Path) -> u64) {
            let mut names: Vec<PathBuf> = fs::read_dir(from)
                .unwrap()
                .map(|entry| entry.unwrap().file_name().into())
                .collect();
            names.sort_by_key(|name| rank(name));
            for (from, to) in names.iter().map(|name| (from.join(name), to.join(name))) {
                match fs::read_link(&from) {
                    Ok(target) => std::os::unix::fs::symlink(target, to).unwrap(),
                    Err(_) if from.is_file() => _ = fs::copy(from, to).unwrap(),
                    Err(_) => fs::create_dir(&to).map(|()| copy(&from, &to, rank)).unwrap(),
                }
            }
        }
        let folder = tempfile::tempdir_in(parent).unwrap();
        copy(self.root(), folder.path(), rank);
        Self { folder, vars: self.vars.clone(), ..*self }
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    /// Returns the real location of one of the machine's paths.
    pub fn path(&self, path: &str) -> PathBuf {
        self.root()
            .components()
            .chain(Path::new(path.trim_start_matches('/')).components())
            .collect()
    }

    /// Removes the temporary folder from the paths in `text`.
    pub fn unroot(&self, text: impl std::fmt::Display) -> String {
        let text = text.to_string().replace(self.root().to_str().unwrap(), "");
        if cfg!(windows) { text.replace('\\', "/") } else { text }
    }

    fn vars(&self) -> impl Iterator<Item = (&str, String)> {
        self.vars.iter().map(|(name, value)| {
            let mut rooted = String::new();
            for (index, character) in value.char_indices() {
                let before = value[..index].chars().next_back();
                if character == '/' && before.is_none_or(|before| ":; \"'=".contains(before)) {
                    rooted += self.root().to_str().unwrap();
                }
                // On Windows, `:` cannot separate real paths, because it follows the drive letter.
                let is_separator = character == ':' && self.host.os() == Os::Linux;
                rooted.push(if is_separator && cfg!(windows) { ';' } else { character });
            }
            (name.as_str(), rooted)
        })
    }

    pub fn system(&self) -> System {
        let system = System::new(self.host).with_target(self.target).with_sysroot(self.root());
        self.vars().fold(system, |system, (name, value)| system.with_var(name, value))
    }

    pub fn request(&self) -> Request {
        Request::new().system(self.system())
    }

    /// Returns a `cudascout` command that sees only this machine.
    pub fn command(&self, cudascout: &str) -> Command {
        let mut command = bare_command(cudascout);
        command
            .env_remove("PATH")
            .env("CUDASCOUT_DIR", self.path("/data"))
            .envs(self.vars())
            .arg("--sysroot")
            .arg(self.root());
        command
    }

    #[track_caller]
    pub fn select(&self) -> Toolkit {
        self.request().find().unwrap()
    }

    /// Returns the installation that `request` selects, formatted as `source root release`.
    #[track_caller]
    pub fn anchor_of(&self, request: Request) -> String {
        let toolkit = request.find().unwrap();
        let (anchor, cuda) = (toolkit.anchor(), toolkit.cuda());
        let cuda = cuda.map_or("?".to_owned(), |cuda| cuda.to_string());
        self.unroot(format_args!("{} {} {cuda}", anchor.source(), anchor.root().display()))
    }

    #[track_caller]
    pub fn anchor(&self) -> String {
        self.anchor_of(self.request())
    }

    /// Looks for `what`, which is a kind and a name: `lib cublas`.
    pub fn locate(&self, request: Request, what: &str) -> Result<Found, Error> {
        let (kind, name) = what.split_once(' ').unwrap();
        request.locate(kind.parse::<Kind>()?, name)
    }

    #[track_caller]
    pub fn found(&self, what: &str) -> Found {
        self.locate(self.request(), what).unwrap()
    }

    #[track_caller]
    pub fn find_with(&self, request: Request, what: &str) -> String {
        self.unroot(self.locate(request, what).unwrap().path().display())
    }

    #[track_caller]
    pub fn find(&self, what: &str) -> String {
        self.find_with(self.request(), what)
    }

    /// Returns the full error message for a lookup that must fail.
    #[track_caller]
    pub fn miss(&self, what: &str) -> String {
        self.unroot(self.locate(self.request(), what).unwrap_err())
    }

    /// Returns every place that a successful lookup tried, one per line.
    #[track_caller]
    pub fn trail(&self, what: &str) -> String {
        self.found(what).trail().steps().iter().map(|step| self.unroot(step) + "\n").collect()
    }
}
