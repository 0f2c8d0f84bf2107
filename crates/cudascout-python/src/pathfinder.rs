//! The native half of `cudascout.pathfinder`: cudascout's results, in the terms of NVIDIA's
//! cuda-pathfinder.

use std::ffi::OsString;
use std::path::PathBuf;

use cudascout_base::{Error, ErrorKind, Platform, Source, Via, files};
use cudascout_catalog::{self as catalog, Kind};
use cudascout_engine::{Found, Library, Manager, Toolkit};
use pyo3::{PyResult, Python, pyfunction};

use crate::error::raise;
use crate::gil::without_gil;
use crate::request::{request, this_process};

const ALREADY_LOADED: &str = "was-already-loaded-from-elsewhere";

/// Return the names that cuda-pathfinder 1.10 supports for a kind of file, in its order, each with
/// its file name.
#[pyfunction]
pub fn pathfinder_names(py: Python<'_>, kind: &str) -> PyResult<Vec<(&'static str, String)>> {
    let names = || {
        let (kind, os) = (kind.parse()?, Platform::current()?.os());
        let names = match kind {
            Kind::Lib => {
                "cudart nvfatbin nvJitLink nvrtc nvvm cublas cublasLt cufft cufftw curand cusolver \
                 cusolverMg cusparse nppc nppial nppicc nppidei nppif nppig nppim nppist nppisu nppitc \
                 npps nvblas nvjpeg cupti cudla cufile"
            }
            Kind::Header => {
                "cccl cublas cudart cufft curand cusolver cusparse npp profiler nvcc nvfatbin nvjitlink \
                 nvjpeg nvrtc nvvm cufile cudla"
            }
            Kind::Tool => {
                "nvcc ptxas nvdisasm cuobjdump nvprune fatbinary bin2c nvlink cuda-gdb cuda-gdbserver \
                 compute-sanitizer nvprof nsys nsight-sys ncu nsight-compute"
            }
            Kind::Static => "cudadevrt cudart_static cufft_static",
            _ => "device nccl_device nvshmem_device",
        };
        let with_file = |name| Some((name, catalog::entry(kind, name).file_names(os).pop()?));
        Ok(names.split(' ').filter_map(with_file).collect())
    };
    names().map_err(|error| raise(py, &error))
}

/// Return whether the named file exists for this operating system. An unknown name raises
/// `InvalidInputError`.
#[pyfunction]
pub fn exists_here(py: Python<'_>, kind: &str, name: &str) -> PyResult<bool> {
    let exists = || Ok(catalog::lookup(kind.parse()?, name)?.exists_on(Platform::current()?.os()));
    exists().map_err(|error| raise(py, &error))
}

/// Find a file. Return its real path, its file name before symlinks are resolved, and
/// cuda-pathfinder's `found_via` string.
#[pyfunction]
pub fn locate_for_pathfinder(
    py: Python<'_>,
    kind: &str,
    name: &str,
) -> PyResult<(OsString, String, String)> {
    let request = request(py, None)?;
    without_gil(py, || {
        let found = request.locate(kind.parse()?, name)?;
        let file_name = files::name_of(found.path()).to_owned();
        Ok((real(found.path()), file_name, found_via(&found).to_owned()))
    })
}

/// Load a library. Return the name, path, handle and `found_via` string of each of its
/// dependencies, and then of the library itself.
#[pyfunction]
pub fn load_for_pathfinder(
    py: Python<'_>,
    name: &str,
) -> PyResult<Vec<(String, OsString, usize, String)>> {
    let request = request(py, None)?;
    without_gil(py, || {
        let entry = catalog::lookup(Kind::Lib, name)?;
        let toolkit = request.toolkit_for(entry)?;
        // SAFETY: the caller asks for this library to be run, as with `ctypes.CDLL`.
        let library = unsafe { toolkit.load(name) }.map_err(|error| {
            // cuda-pathfinder reports a library with a missing dependency as not found.
            let lacks_dependency =
                entry.dependencies().any(|needed| toolkit.pick(needed).is_none());
            if lacks_dependency {
                Error::new(ErrorKind::NotFound, error.to_string())
            } else {
                error
            }
        })?;
        Ok(library
            .dependencies()
            .iter()
            .chain([&library])
            .map(|loaded| describe(&toolkit, loaded))
            .collect())
    })
}

fn describe(toolkit: &Toolkit, library: &Library) -> (String, OsString, usize, String) {
    let via = match library.source() {
        Source::Loaded => ALREADY_LOADED.to_owned(),
        _ => toolkit.lib(library.name()).as_ref().map_or("system-search", found_via).to_owned(),
    };
    // Only the folder's symlinks are resolved, so that the file name stays the soname.
    let path = library.path();
    let folder = PathBuf::from(real(path.parent().unwrap_or(path)));
    let path = folder.join(path.file_name().unwrap_or_default());
    (library.name().to_owned(), path.into(), library.handle() as usize, via)
}

fn real(path: &std::path::Path) -> OsString {
    files::real_or_same(path).into()
}

/// Returns cuda-pathfinder's `found_via` string for the place where a file was found.
fn found_via(found: &Found) -> &str {
    let component = found.entry().component;
    match found.source() {
        Source::Wheels | Source::Managed => "site-packages",
        Source::Conda => "conda",
        Source::Variable
            if component.variable.map(Via::Variable).as_ref() == Some(found.via_value()) =>
        {
            found.via()
        }
        Source::Variable => "CUDA_PATH",
        // Callers infer the layout of the files from this string, so a pinned toolkit is reported
        // by the kind of package that it came from.
        Source::Pinned => match found.package().map(|package| package.manager) {
            Some(Manager::Pip) => "site-packages",
            Some(_) => "conda",
            None => "CUDA_PATH",
        },
        source => match found.kind() {
            Kind::Lib if source == Source::System && cfg!(windows) => "ProgramFiles",
            Kind::Lib if !matches!(found.name(), "nvvm" | "cupti") => "system-search",
            Kind::Header if component.is_add_on() => "supported_install_dir",
            _ => "system-ctk-root",
        },
    }
}

/// Return `CUDA_PATH`, or else `CUDA_HOME`, and a warning if the two name different folders.
#[pyfunction]
pub fn cuda_path_or_home(py: Python<'_>) -> PyResult<(Option<OsString>, Option<String>)> {
    let system = this_process(py)?;
    without_gil(py, || {
        let [path, home] = ["CUDA_PATH", "CUDA_HOME"].map(|name| system.var(name));
        let real_path = |value: &std::ffi::OsStr| files::real_or_same(value.as_ref());
        let warning = path.zip(home).filter(|(path, home)| real_path(path) != real_path(home)).map(
            |(path, home)| {
                format!(
                    "CUDA_PATH is {} but CUDA_HOME is {}; CUDA_PATH is used",
                    path.display(),
                    home.display()
                )
            },
        );
        Ok((path.or(home).map(Into::into), warning))
    })
}
