//! What the system loader would do with a file, worked out by reading.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cudascout_base::{Defect, Os, Platform, System, files};
use cudascout_binary::{Binary, Import, Links, Loader, companions, search_folders};
use cudascout_catalog::{self as catalog, LibraryName};
use cudascout_engine::prelude::*;

/// How a library is reached that no search path leads to.
pub const BY_PACKAGE: &str = "its package, if that loads it first";

/// A binary's headers. Its symbols are read when they are first wanted.
pub struct Image {
    pub real: PathBuf,
    pub platform: Platform,
    pub links: Links,
    symbols: OnceCell<Symbols>,
}

#[derive(Default)]
struct Symbols {
    imports: Vec<Import>,
    exports: HashSet<Box<[u8]>>,
}

impl Image {
    fn symbols(&self) -> &Symbols {
        let read = || {
            let binary = Binary::open(&self.real).ok()?;
            let exports = binary.exports().ok()?.into_iter().collect();
            Some(Symbols { imports: binary.imports().ok()?, exports })
        };
        self.symbols.get_or_init(|| read().unwrap_or_default())
    }

    pub fn imports(&self) -> &[Import] {
        &self.symbols().imports
    }

    pub fn exports(&self, symbol: &str) -> bool {
        self.symbols().exports.contains(symbol.as_bytes())
    }

    pub fn exported(&self) -> impl Iterator<Item = &[u8]> {
        self.symbols().exports.iter().map(AsRef::as_ref)
    }
}

/// Each binary is read once, however many files need it.
#[derive(Default)]
pub struct Images(RefCell<HashMap<PathBuf, Result<Rc<Image>, Defect>>>);

impl Images {
    pub fn open(&self, system: &System, path: &Path) -> Result<Rc<Image>, Defect> {
        let real = system.real_path(path)?;
        let read = |real: &PathBuf| {
            let binary = Binary::open(real)?;
            Ok(Rc::new(Image {
                real: real.clone(),
                platform: binary.platform(),
                links: binary.links()?,
                symbols: OnceCell::new(),
            }))
        };
        self.0.borrow_mut().entry(real).or_insert_with_key(read).clone()
    }
}

/// A file that the loader could open for a name, and the setting that leads it there.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub path: PathBuf,
    pub via: String,
}

/// A name that was asked for, and what came of it.
pub struct Object {
    pub name: String,
    /// The index of the first object that asked for it. The root has none.
    pub needed_by: Option<usize>,
    /// It is opened on first use, and not when the program starts.
    pub is_late: bool,
    /// `None` if nothing of the name is within reach.
    pub winner: Option<Candidate>,
    pub losers: Vec<Candidate>,
    /// `None` if there is no winner, or the winner is junk.
    pub image: Option<Rc<Image>>,
    pub defect: Option<Defect>,
    pub cuda: Option<LibraryName>,
}

impl Object {
    pub fn path(&self) -> Option<&Path> {
        self.winner.as_ref().map(|winner| winner.path.as_path())
    }
}

pub struct Model<'a> {
    system: &'a System,
    loader: Loader<'a>,
    pub images: &'a Images,
    /// Folders whose libraries are in the process by the time the file is loaded.
    supplied: &'a [PathBuf],
}

impl<'a> Model<'a> {
    /// `system`'s target must be the platform of the files that it is given.
    pub fn new(system: &'a System, images: &'a Images, supplied: &'a [PathBuf]) -> Self {
        Self { system, loader: Loader::new(system), images, supplied }
    }

    fn os(&self) -> Os {
        self.system.target().os()
    }

    /// The root, then all that it loads, breadth first as glibc goes.
    pub fn load(&self, root: &Path, image: Rc<Image>) -> Vec<Object> {
        // The kernel gives the loader a program's real path, so `$ORIGIN` is that folder.
        let path =
            if image.links.soname.is_none() && root.is_symlink() { &image.real } else { root };
        let winner = Some(Candidate { path: path.to_owned(), via: String::new() });
        let name = files::name_of(root).to_owned();
        let cuda = catalog::identify_library(&name, self.os());
        let mut objects = vec![Object {
            name,
            needed_by: None,
            is_late: false,
            winner,
            losers: Vec::new(),
            image: Some(image),
            defect: None,
            cuda,
        }];
        for name in self.preloads() {
            self.request(&mut objects, 0, &name, false);
            // The loader only warns of a preload that it cannot open.
            match objects
                .last_mut()
                .filter(|last| last.name == name)
                .map(|last| (last.image.is_some(), last))
            {
                Some((true, last)) => {
                    last.winner.iter_mut().for_each(|winner| winner.via = "LD_PRELOAD".to_owned())
                }
                Some((false, _)) => _ = objects.pop(),
                None => {}
            }
        }
        let (mut next, mut next_late) = (0, 0);
        while next_late < objects.len() {
            let (index, is_late) =
                if next < objects.len() { (next, false) } else { (next_late, true) };
            *(if is_late { &mut next_late } else { &mut next }) += 1;
            let object = &objects[index];
            let needed =
                object.image.as_ref().map(|image| image.links.needed.clone()).unwrap_or_default();
            for name in if is_late { self.companions(object) } else { needed } {
                let is_late = is_late || objects[index].is_late;
                self.request(&mut objects, index, &name, is_late);
            }
        }
        objects
    }

    fn preloads(&self) -> Vec<String> {
        let file = files::read_text(&self.system.rooted("/etc/ld.so.preload"), 1 << 16);
        let lists = [self.system.text_var("LD_PRELOAD"), file]
            .into_iter()
            .flatten()
            .filter(|_| self.os() == Os::Linux);
        lists
            .flat_map(|list| {
                list.split([':', ' ', '\n'])
                    .filter(|name| !name.is_empty())
                    .map(str::to_owned)
                    .collect::<Vec<_>>()
            })
            .collect()
    }

    fn companions(&self, object: &Object) -> Vec<String> {
        let library = object.cuda.zip(object.path()).filter(|_| object.image.is_some());
        library
            .map(|(name, path)| companions::expected(path, name.entry, self.os()))
            .unwrap_or_default()
    }

    fn request(&self, objects: &mut Vec<Object>, asker: usize, name: &str, is_late: bool) {
        let is_named = |known: &str| {
            if self.os() == Os::Windows { known.eq_ignore_ascii_case(name) } else { known == name }
        };
        let soname = |object: &Object| {
            object.image.as_ref().and_then(|image| image.links.soname.as_deref().map(is_named))
        };
        // A name that one library cannot find may still be within the reach of the next.
        let is_settled = |object: &Object| {
            object.needed_by.is_some() && is_named(&object.name) && object.winner.is_some()
                || soname(object) == Some(true)
        };
        if objects.iter().any(is_settled) || self.os() == Os::Windows && is_part_of_windows(name) {
            return;
        }
        let mut candidates =
            self.candidates(objects, asker, name).into_iter().filter_map(|candidate| {
                match self.images.open(self.system, &candidate.path) {
                    Ok(image) if image.platform != self.system.target() => None,
                    Err(Defect::Foreign(_) | Defect::Unreadable(_)) => None,
                    opened => Some((candidate, opened)),
                }
            });
        let (winner, opened) = candidates.next().unzip();
        let image = opened.clone().and_then(Result::ok);
        let mut seen: Vec<_> = image.iter().map(|image| image.real.clone()).collect();
        let is_loaded =
            |object: &Object| object.image.as_ref().is_some_and(|known| seen.contains(&known.real));
        if objects
            .iter()
            .any(|object| is_loaded(object) || winner.is_none() && is_named(&object.name))
        {
            return;
        }
        let cuda = catalog::identify_library(files::name_of(Path::new(name)), self.os());
        let mut losers = Vec::new();
        for (candidate, image) in
            candidates.filter_map(|(candidate, opened)| Some((candidate, opened.ok()?)))
        {
            if !seen.contains(&image.real) {
                seen.push(image.real.clone());
                losers.push(candidate);
            }
        }
        let defect = opened.and_then(Result::err);
        objects.push(Object {
            name: name.to_owned(),
            needed_by: Some(asker),
            is_late,
            winner,
            losers,
            image,
            defect,
            cuda,
        });
    }

    /// Every file of this name within the reach of `asker`, in the loader's order.
    fn candidates(&self, objects: &[Object], asker: usize, name: &str) -> Vec<Candidate> {
        if name.contains('/') {
            return search_folders(name, objects[asker].path().unwrap_or(Path::new("")))
                .into_iter()
                .map(|path| Candidate { path, via: "its path".to_owned() })
                .collect();
        }
        let links = |object: &Object| {
            object.image.as_ref().map(|image| image.links.clone()).unwrap_or_default()
        };
        let folders = |object: &Object, list: Option<String>, kind: &str| {
            let list = list
                .unwrap_or_default()
                .replace("${LIB}", "$LIB")
                .replace("$LIB", &format!("lib/{}", self.system.target().triplet()));
            let via = format!("the {kind} of {}", object.name);
            let folders = object.path().map(|path| search_folders(&list, path)).unwrap_or_default();
            folders.into_iter().map(move |folder| (folder, via.clone()))
        };
        let askers = std::iter::successors(Some(&objects[asker]), |object| {
            Some(&objects[object.needed_by?])
        });
        let own = links(&objects[asker]);

        let mut before = Vec::new();
        if self.os() == Os::Windows {
            let beside = |object: &Object| {
                Some((
                    object.path()?.parent()?.to_owned(),
                    format!("the folder of {}", object.name),
                ))
            };
            before.extend(beside(&objects[0]));
        } else if own.runpath.is_none() {
            // An RPATH serves all that its file goes on to load; a RUNPATH switches it off.
            for object in askers.filter(|object| links(object).runpath.is_none()) {
                before.extend(folders(object, links(object).rpath, "RPATH"));
            }
        }
        // Python 3.8 and later ignore `PATH` for an extension's dependencies.
        let ignores_path = objects[0].name.ends_with(".pyd")
            || self.os() == Os::Windows && !self.supplied.is_empty();
        let listed =
            self.loader.first_folders().filter(|folder| !(ignores_path && folder.via == "PATH"));
        let in_order = (before.into_iter())
            .chain(listed.map(|folder| (folder.path, folder.via.to_owned())))
            .chain(folders(&objects[asker], own.runpath, "RUNPATH"));
        let inside = |(folder, via): (PathBuf, String)| {
            self.loader
                .files_in(&folder, name)
                .into_iter()
                .map(move |path| Candidate { path, via: via.clone() })
        };
        let last = self
            .loader
            .last_resorts(name)
            .map(|file| Candidate { path: file.path, via: file.via.to_owned() });
        let supplied = self.supplied.iter().map(|folder| (folder.clone(), BY_PACKAGE.to_owned()));
        in_order.flat_map(inside).chain(last).chain(supplied.flat_map(inside)).collect()
    }
}

/// What Windows, the C runtime or Python brings, and which this machine may have no copy of.
fn is_part_of_windows(name: &str) -> bool {
    const STARTS: &str = "api-ms- ext-ms- kernel32 ntdll user32 advapi32 shell32 ole32 oleaut32 gdi32 ws2_32 bcrypt \
        crypt32 shlwapi psapi dbghelp version setupapi cfgmgr32 userenv iphlpapi rpcrt4 secur32 winmm wintrust \
        powrprof msvcrt msvcp ucrtbase vcruntime vcomp python3 dxgi d3d";
    let name = name.to_ascii_lowercase();
    STARTS.split_whitespace().any(|start| name.starts_with(start))
}
