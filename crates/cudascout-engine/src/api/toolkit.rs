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

/// A consistent set of CUDA libraries, headers and tools.
///
/// One installation, the *anchor*, fixes the CUDA major. Files that it lacks are *borrowed* from
/// other installations of the same major.
///
/// A toolkit keeps the environment variables that it was selected with, and never changes a result
/// that it has returned. Select again to see changes to the machine. Clones are cheap, and share
/// their cached results.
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

    /// Returns the selected installation, which fixes the CUDA major.
    pub fn anchor(&self) -> &Installation {
        &self.0.anchor
    }

    /// Returns the selected installation's CUDA release, as precisely as its files reveal it.
    pub fn cuda(&self) -> Option<Version> {
        self.anchor().cuda()
    }

    /// Returns the places that the search tried before it selected an installation.
    pub fn trail(&self) -> &Trail {
        &self.0.trail
    }

    /// Returns the machine that the toolkit was selected on.
    pub fn system(&self) -> &System {
        &self.0.search.actual
    }

    /// Finds a shared library, such as `cublas`, without loading it.
    pub fn lib(&self, name: &str) -> Result<Found> {
        self.locate(Kind::Lib, name)
    }

    /// Finds the include folder of a set of headers, such as `cudart`.
    pub fn header(&self, name: &str) -> Result<Found> {
        self.locate(Kind::Header, name)
    }

    /// Finds a program, such as `nvcc`.
    pub fn tool(&self, name: &str) -> Result<Found> {
        self.locate(Kind::Tool, name)
    }

    /// Finds a static library, such as `cudadevrt`.
    pub fn static_lib(&self, name: &str) -> Result<Found> {
        self.locate(Kind::Static, name)
    }

    /// Finds a bitcode library, such as `device`.
    pub fn bitcode(&self, name: &str) -> Result<Found> {
        self.locate(Kind::Bitcode, name)
    }

    /// Finds a file of any kind. `name` is case-insensitive, and may be a file name such as
    /// `libcublas.so.12`.
    pub fn locate(&self, kind: Kind, name: &str) -> Result<Found> {
        self.locate_entry(catalog::lookup(kind, name)?)
    }

    /// Finds every usable copy of a file on the machine, of any CUDA release that the request
    /// allows. The toolkit's own copy comes first, if it has one.
    pub fn locate_all(&self, kind: Kind, name: &str) -> Result<Vec<Found>> {
        Ok(self.0.all_copies(catalog::lookup(kind, name)?))
    }

    /// Loads a library into the process permanently. Its dependencies are loaded first, from this
    /// toolkit, and so are the libraries that it would open at run time. A copy that is already
    /// loaded is used in place of the toolkit's.
    ///
    /// Fails if the process has loaded libraries of another CUDA major. Any thread may call this.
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
        // SAFETY: `load::load` has the same safety contract as this function.
        unsafe { crate::load::load(&self.0, catalog::lookup(Kind::Lib, name)?) }
    }
}

impl fmt::Debug for Toolkit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Toolkit").field("anchor", self.anchor()).finish_non_exhaustive()
    }
}

/// Queries for the crates that generate a `CUDA_HOME`, run builds and diagnose problems.
///
/// These methods are for cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl Toolkit {
    /// Finds a file as [`Toolkit::locate`] does, given its catalog entry in place of a name.
    pub fn locate_entry(&self, entry: Entry) -> Result<Found> {
        self.0.explain(entry)
    }

    /// Finds a file like [`Self::locate_entry`], but builds no trail or error message, and so is
    /// cheaper.
    pub fn pick(&self, entry: Entry) -> Option<Found> {
        self.0.pick(entry)
    }

    /// Returns a toolkit with the same selected installation, but for compiling: the runtime's
    /// headers come from wherever nvcc does, and so does the runtime if it is newer there.
    pub fn for_building(&self) -> Self {
        Self(Arc::new(self.0.for_building()))
    }

    /// Returns the dependency graph for linking to one of the toolkit's shared or static libraries.
    pub fn graph(&self, entry: Entry) -> Result<Graph> {
        FromToolkit::to_link(&self.0).graph(entry)
    }

    /// Resolves every library, header and tool of the toolkit, and returns them as plain data.
    pub fn resolution(&self) -> Resolution {
        Resolution::of(&self.0)
    }

    /// Returns every folder whose contents can affect a result, including the folders of package
    /// metadata.
    pub fn searched_folders(&self) -> Vec<&std::path::Path> {
        let layouts = self.0.search.sites().map(|site| &site.layout);
        let mut folders: Vec<_> = layouts.flat_map(|layout| layout.paths()).collect();
        folders.sort_by_key(|folder| folder.as_os_str());
        folders.dedup_by_key(|folder| folder.as_os_str());
        folders
    }

    /// Serialises the request. A home (a generated `CUDA_HOME`) stores these bytes so that later
    /// searches can replay the request.
    pub fn record(&self) -> Vec<u8> {
        replay::record(&self.0.search)
    }

    /// Returns options that would select this toolkit again without relying on `CUDASCOUT_*`
    /// variables.
    pub fn options(&self) -> Options {
        self.0.search.options()
    }

    /// Returns the options from the request and the environment variables, without the values from
    /// the project file.
    pub fn stated_options(&self) -> &Options {
        &self.0.search.settings.stated
    }

    /// Returns the project that the toolkit was selected for, if any.
    pub fn project(&self) -> Option<&Project> {
        self.0.search.settings.project.as_ref()
    }

    /// Returns the packages in the project's lock file, if the toolkit was selected by that lock
    /// file.
    pub fn locked(&self) -> Option<&LockedPlatform> {
        self.0.search.settings.lock.as_ref()?.as_ref().ok()
    }

    /// Returns the CUDA major that the packages in the Python environment need, if that can be
    /// determined.
    pub fn python_need(&self) -> Option<PythonNeed> {
        self.0.search.python_need()
    }

    /// Returns advice on installing a missing part, such as "add it: pip install nvidia-cublas",
    /// for the end of a help line.
    pub fn install_hint(&self, entry: Entry) -> Option<String> {
        self.0.install_hint(entry)
    }
}
