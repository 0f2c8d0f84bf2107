use std::fmt;
use std::sync::Arc;

use cudascout_base::{Result, System, Trail, Version};
use cudascout_binary::graph::Graph;
use cudascout_catalog::{self as catalog, Entry, Kind};

use crate::project::{LockedPlatform, Project};
use crate::replay;
use crate::select::{Found, FromToolkit, Resolution, Selection};
use crate::settings::Options;
use crate::site::Installation;
use crate::sources::PythonNeed;

/// One consistent choice of CUDA parts: an anchor, and what it borrows within its major.
///
/// It keeps the variables that it was selected with, and never changes an answer that it has
/// given. Select again to see a change to the machine. Clones are cheap, and share their work.
///
/// ```
/// # let machine = cudascout_testkit::Machine::linux().toolkit("/usr/local/cuda", "12.4");
/// # let request = machine.request();
/// let toolkit = request.find()?;
/// let cublas = toolkit.lib("cublas")?;
/// assert!(cublas.path().ends_with("libcublas.so.12"));
/// assert_eq!(cublas.cuda(), toolkit.cuda());
/// # Ok::<(), cudascout::Error>(())
/// ```
#[derive(Clone)]
pub struct Toolkit(Arc<Selection>);

impl Toolkit {
    pub(super) fn new(selection: Selection) -> Self {
        Self(Arc::new(selection))
    }

    /// The installation that fixes the CUDA major.
    pub fn anchor(&self) -> &Installation {
        &self.0.anchor
    }

    /// The anchor's CUDA release, as far as its files tell it.
    pub fn cuda(&self) -> Option<Version> {
        self.anchor().cuda()
    }

    /// How the anchor was chosen.
    pub fn trail(&self) -> &Trail {
        &self.0.trail
    }

    /// The machine that it was selected on.
    pub fn system(&self) -> &System {
        &self.0.search.actual
    }

    /// A shared library, such as `cublas`. It is not loaded.
    pub fn lib(&self, name: &str) -> Result<Found> {
        self.locate(Kind::Lib, name)
    }

    /// The include folder of a set of headers, such as `cudart`.
    pub fn header(&self, name: &str) -> Result<Found> {
        self.locate(Kind::Header, name)
    }

    /// A program, such as `nvcc`.
    pub fn tool(&self, name: &str) -> Result<Found> {
        self.locate(Kind::Tool, name)
    }

    /// A static library, such as `cudadevrt`.
    pub fn static_lib(&self, name: &str) -> Result<Found> {
        self.locate(Kind::Static, name)
    }

    /// A bitcode library, such as `device`.
    pub fn bitcode(&self, name: &str) -> Result<Found> {
        self.locate(Kind::Bitcode, name)
    }

    /// A file of any kind. Names match in any letter case, and as file names: `libcublas.so.12`.
    pub fn locate(&self, kind: Kind, name: &str) -> Result<Found> {
        self.locate_entry(catalog::lookup(kind, name)?)
    }

    /// Every usable copy on the machine that the request's releases allow, of any major. The
    /// toolkit's own comes first, if it has one.
    pub fn locate_all(&self, kind: Kind, name: &str) -> Result<Vec<Found>> {
        Ok(self.0.all_copies(catalog::lookup(kind, name)?))
    }

    /// Loads a library into the process for good: first what it needs, from this toolkit, and
    /// what it opens later. A copy that is already loaded is used in place of the toolkit's.
    ///
    /// It is refused if the process holds libraries of another CUDA major. Any thread may call it.
    ///
    /// ```
    /// # #[cfg(target_os = "linux")] {
    /// # let machine = cudascout_testkit::Machine::linux();
    /// # let source = "int nvrtcVersion(int *major, int *minor) { *major = 12; *minor = 4; return 0; }";
    /// # cudascout_testkit::shared_library(&machine.path("/opt/cuda/lib/libnvrtc.so.12"), source, &[]);
    /// # let toolkit = machine.request().find()?;
    /// let (mut major, mut minor) = (0, 0);
    /// // SAFETY: NVRTC's initialisers are sound, and this is the signature in `nvrtc.h`.
    /// unsafe {
    ///     let nvrtc = toolkit.load("nvrtc")?;
    ///     let version = nvrtc.symbol::<unsafe extern "C" fn(*mut i32, *mut i32) -> i32>("nvrtcVersion")?;
    ///     version(&mut major, &mut minor);
    /// }
    /// assert_eq!((major, minor), (12, 4));
    /// # }
    /// # Ok::<(), cudascout::Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// Loading runs the initialisers of the files that were found, which must be sound to run.
    #[cfg(feature = "load")]
    pub unsafe fn load(&self, name: &str) -> Result<crate::Library> {
        // SAFETY: the caller's promise is the same.
        unsafe { crate::load::load(&self.0, catalog::lookup(Kind::Lib, name)?) }
    }
}

impl fmt::Debug for Toolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Toolkit").field("anchor", self.anchor()).finish_non_exhaustive()
    }
}

/// What homes, builds and the doctor ask of a [`Toolkit`].
/// These methods serve cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Toolkit {
    /// [`Toolkit::locate`], for an entry that is already looked up.
    pub fn locate_entry(&self, entry: Entry) -> Result<Found> {
        self.0.explain(entry)
    }

    /// The same as [`Self::locate_entry`], but without a trail, and so cheaper.
    pub fn pick(&self, entry: Entry) -> Option<Found> {
        self.0.pick(entry)
    }

    /// The same anchor, with the runtime and its headers following the compiler.
    pub fn for_building(&self) -> Self {
        Self(Arc::new(self.0.for_building()))
    }

    /// What linking to one of its shared or static libraries takes.
    pub fn graph(&self, entry: Entry) -> Result<Graph> {
        FromToolkit::to_link(&self.0).graph(entry)
    }

    /// Every part that it has, as plain data.
    pub fn resolution(&self) -> Resolution {
        Resolution::of(&self.0)
    }

    /// Every folder whose contents decide an answer, the package records included.
    pub fn searched_folders(&self) -> Vec<&std::path::Path> {
        let layouts = self.0.search.sites().map(|site| &site.layout);
        let mut folders: Vec<_> = layouts.flat_map(|layout| layout.paths()).collect();
        folders.sort_by_key(|folder| folder.as_os_str());
        folders.dedup_by_key(|folder| folder.as_os_str());
        folders
    }

    /// What a home must store for this request to be replayed.
    pub fn record(&self) -> Vec<u8> {
        replay::record(&self.0.search)
    }

    /// The options that would select it again, with no help from variables.
    pub fn options(&self) -> Options {
        self.0.search.options()
    }

    /// The same, less what the project file gave.
    pub fn stated_options(&self) -> &Options {
        &self.0.search.settings.stated
    }

    /// The project that it was selected for.
    pub fn project(&self) -> Option<&Project> {
        self.0.search.settings.project.as_ref()
    }

    /// The packages of the project's lock, if it is the locked toolkit.
    pub fn locked(&self) -> Option<&LockedPlatform> {
        self.0.search.settings.lock.as_ref()?.as_ref().ok()
    }

    /// The CUDA major that the packages of its Python environment need, if they tell.
    pub fn python_need(&self) -> Option<PythonNeed> {
        self.0.search.python_need()
    }

    /// How to add a part that it lacks, as the end of a sentence.
    pub fn install_hint(&self, entry: Entry) -> Option<String> {
        self.0.install_hint(entry)
    }
}
