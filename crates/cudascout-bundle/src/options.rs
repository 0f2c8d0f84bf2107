//! The options of `bundle`, and their validation.

use std::path::{Path, PathBuf};

use cudascout_base::{Context, Error, Os, Platform, Result, files};
use cudascout_binary::{Binary, loader_name};
use cudascout_catalog::{self as catalog, Entry, Kind, Tie};
use cudascout_inspect::file_names::is_named_like_a_library;

/// What to bundle, and where.
pub struct BundleOptions {
    /// The programs, all for one platform, or the wheels.
    pub programs: Vec<PathBuf>,
    /// More libraries: CUDA's by name, and the user's own by path.
    pub with: Vec<String>,
    /// Libraries to leave out: CUDA's by name, and others by their file name.
    pub without: Vec<String>,
    /// The folder to make.
    pub folder: PathBuf,
}

/// The validated form of [`BundleOptions`].
pub struct Inputs {
    pub platform: Platform,
    pub programs: Vec<PathBuf>,
    /// The user's own libraries, each with its soname or DLL name.
    pub own: Vec<(String, PathBuf)>,
    /// The CUDA libraries that `--with` names.
    pub with: Vec<Entry>,
    /// The CUDA libraries that `--without` names.
    pub without: Vec<Entry>,
    /// The other files that `--without` names, such as `libplugin.so`.
    pub excluded: Vec<String>,
}

impl Inputs {
    /// Returns whether `--without` names a file. `libfoo.so` stands for `libfoo.so.1` too.
    pub fn excludes(&self, file_name: &str) -> bool {
        let mut rests =
            self.excluded.iter().filter_map(|excluded| file_name.strip_prefix(excluded));
        rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

impl BundleOptions {
    /// Returns the paths of the programs and of the user's own libraries.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.programs.iter().map(PathBuf::as_path).chain(self.own_libraries())
    }

    fn own_libraries(&self) -> impl Iterator<Item = &Path> {
        self.with.iter().filter(|name| is_path(name)).map(Path::new)
    }

    pub(crate) fn validate(&self) -> Result<Inputs> {
        let first = self.programs.first().ok_or_else(|| Error::invalid("no program is named"))?;
        self.validate_for(open(first)?.0, &self.programs, &first.display().to_string())
    }

    /// Validates `--with` and `--without` for a wheel.
    pub(crate) fn validate_for_wheel(&self, platform: Platform) -> Result<Inputs> {
        self.validate_for(platform, &[], "the wheel")
    }

    /// Checks that every file is built for `platform`, and looks up the library names.
    /// `platform_source` names the file that `platform` came from, for error messages.
    fn validate_for(
        &self,
        platform: Platform,
        named: &[PathBuf],
        platform_source: &str,
    ) -> Result<Inputs> {
        let (mut programs, mut own) = (Vec::<PathBuf>::new(), Vec::<(String, PathBuf)>::new());
        let is_same_name = |a: &Path, b: &Path| match platform.os() {
            Os::Windows => files::name_of(a).eq_ignore_ascii_case(files::name_of(b)),
            _ => a.file_name() == b.file_name(),
        };
        for (index, path) in
            named.iter().map(PathBuf::as_path).chain(self.own_libraries()).enumerate()
        {
            let (built_for, is_program) = open(path)?;
            let refuse = |why: String| Err(Error::invalid(format!("{} {why}", path.display())));
            let same_name = programs.iter().find(|other| is_same_name(other, path));
            if built_for != platform {
                return refuse(format!(
                    "is for {built_for}, but {platform_source} is for {platform}"
                ));
            }
            match (index < named.len(), is_program, same_name) {
                (true, false, _) => {
                    let help = "name the program that loads it, and add a library of your own with `--with PATH`";
                    return refuse("is not a program".to_owned())
                        .map_err(|error| error.with_help(help.to_owned()));
                }
                (true, _, Some(other))
                    if files::real_or_same(other) == files::real_or_same(path) => {}
                (true, _, Some(other)) => {
                    return refuse(format!("has the same name as {}", other.display()));
                }
                (true, ..) if files::name_of(path).is_empty() => {
                    return refuse("has a name that is not UTF-8".to_owned());
                }
                (true, ..) => programs.push(files::absolute(path)),
                (false, true, _) => {
                    return refuse("is a program, and `--with` takes libraries".to_owned());
                }
                (false, ..) => {
                    let name = loader_name(path);
                    let is_conflict = |(known, other): &&(String, PathBuf)| {
                        *known == name && files::real_or_same(other) != files::real_or_same(path)
                    };
                    if let Some((_, other)) = own.iter().find(is_conflict) {
                        return refuse(format!(
                            "has the same library name, {name}, as {}",
                            other.display()
                        ));
                    }
                    own.push((name, files::absolute(path)));
                }
            }
        }
        let with = libraries(self.with.iter().filter(|name| !is_path(name)))?;
        let is_other_file = |name: &String| {
            is_named_like_a_library(name) && catalog::lookup(Kind::Lib, name).is_err()
        };
        let names = self.without.iter().flat_map(|list| list.split([',', ' '])).map(str::to_owned);
        let (excluded, without): (Vec<_>, Vec<_>) = names.partition(is_other_file);
        let without = libraries(without.iter())?;
        if let Some(both) = with.iter().find(|entry| without.contains(entry)) {
            return Err(Error::invalid(format!("`--with` and `--without` both name {both}")));
        }
        Ok(Inputs { platform, programs, own, with, without, excluded })
    }
}

fn is_path(name: &str) -> bool {
    name.contains(std::path::is_separator)
        || Path::new(name).is_file() && catalog::lookup(Kind::Lib, name).is_err()
}

/// Returns the platform that a file is built for, and whether the file is a program.
fn open(path: &Path) -> Result<(Platform, bool)> {
    files::open(path).cannot("read", path)?;
    let read = Binary::open(path).and_then(|binary| Ok((binary.platform(), binary.is_program()?)));
    read.map_err(|defect| Error::invalid(format!("{} {defect}", path.display())))
}

fn libraries<'a>(lists: impl Iterator<Item = &'a String>) -> Result<Vec<Entry>> {
    let look_up = |name| match catalog::lookup(Kind::Lib, name)? {
        entry if entry.tie == Tie::Driver => {
            Err(Error::invalid(format!("{entry} is part of the driver, which is never bundled")))
        }
        entry => Ok(entry),
    };
    lists
        .flat_map(|list| list.split([',', ' ']))
        .filter(|name| !name.is_empty())
        .map(look_up)
        .collect()
}
