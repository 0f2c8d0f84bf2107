//! Adds fake installations, laid out like real ones, to a [`Machine`].

use crate::Machine;

/// End a source with this text so that the output of [`Machine::copying_nvcc`] looks like complete
/// PTX, and is cached.
pub const WHOLE_PTX: &str = "\n.target sm_80\n";

fn major_and_minor(release: &str) -> (u32, u32) {
    let (major, minor) = release.split_once('.').unwrap();
    (major.parse().unwrap(), minor.parse().unwrap())
}

impl Machine {
    /// Adds the runtime's headers.
    pub fn runtime_headers(self, include: &str, release: &str) -> Self {
        let (major, minor) = major_and_minor(release);
        let define =
            |name| format!("/* licence */\n#define {name}  {}\n", major * 1000 + minor * 10);
        self.file(&format!("{include}/cuda_runtime.h"), "\n")
            .file(&format!("{include}/cuda_runtime_api.h"), define("CUDART_VERSION"))
            .file(&format!("{include}/cuda.h"), define("CUDA_VERSION"))
    }

    /// Adds the runtime library and its headers, and nothing else.
    pub fn runtime(self, root: &str, release: &str) -> Self {
        let library = format!("libcudart.so.{}", major_and_minor(release).0);
        self.runtime_headers(&format!("{root}/include"), release)
            .files(&format!("{root}/lib64"), &library)
    }

    /// Adds a toolkit with the runtime, the compiler, NVRTC and cuBLAS.
    pub fn toolkit(self, root: &str, release: &str) -> Self {
        self.toolkit_in(root, &format!("{root}/include"), &format!("{root}/lib64"), release)
    }

    pub fn toolkit_in(self, root: &str, include: &str, lib: &str, release: &str) -> Self {
        let major = major_and_minor(release).0;
        let cccl = if major < 13 { "cuda/std/version" } else { "cccl/cuda/std/version" };
        let libraries =
            ["cudart", "nvrtc", "cublas", "cublasLt"].map(|name| format!("lib{name}.so.{major}"));
        self.runtime_headers(include, release)
            .files(include, &format!("crt/host_config.h nvrtc.h cublas.h {cccl}"))
            .files(lib, &libraries.join(" "))
            .files(
                lib,
                &format!("libnvrtc-builtins.so.{release} libcudadevrt.a libcudart_static.a"),
            )
            .files(root, "bin/nvcc bin/ptxas nvvm/bin/cicc nvvm/libdevice/libdevice.10.bc")
            .files(root, "nvvm/lib64/libnvvm.so.4 nvvm/include/nvvm.h")
    }

    /// Adds a fake nvcc that copies its source to its output to the toolkit in `root`, and a fake
    /// gcc.
    pub fn copying_nvcc(self, root: &str) -> Self {
        let nvcc = r#"for word; do
                case $previous in -o) output=$word;; -MF) rule=$word;; esac
                case $word in
                    --list-gpu-code) echo sm_80 sm_90; exit;;
                    -E) printf '#include <...> search starts here:\n /none\n'; exit;;
                    *.cu) source=$word;;
                esac
                previous=$word
            done
            echo "$output : $source" >"$rule" && /bin/cat "$source" >"$output""#;
        self.script(&format!("{root}/bin/nvcc"), nvcc)
            .script("/host/gcc", r####"[ "$1" = "-###" ] && echo " $0" >&2 || echo 12"####)
            .var("PATH", "/host")
    }

    /// Adds a toolkit laid out as NVIDIA's Windows installer does.
    pub fn windows_toolkit(self, root: &str, release: &str) -> Self {
        let (major, minor) = major_and_minor(release);
        let arch = self.builds_for.folder_names()[0];
        let dlls = if major < 13 { format!("{root}/bin") } else { format!("{root}/bin/{arch}") };
        self.runtime_headers(&format!("{root}/include"), release)
            .files(&dlls, &format!("cudart64_{major}.dll nvrtc64_{major}0_0.dll nvrtc-builtins64_{major}{minor}.dll"))
            .files(&format!("{root}/lib/{arch}"), "cudart.lib cuda.lib cudadevrt.lib cudart_static.lib")
            .files(root, "bin/nvcc.exe bin/ptxas.exe nvvm/bin/cicc.exe nvvm/libdevice/libdevice.10.bc")
            .files(root, "include/crt/host_config.h")
    }

    /// Adds an empty virtual environment. Its packages go in [`Self::site`].
    pub fn venv(self, prefix: &str) -> Self {
        self.file(
            &format!("{prefix}/pyvenv.cfg"),
            "include-system-site-packages = false\nversion = 3.12.1\n",
        )
        .files(prefix, "bin/python3")
        .folder(&Self::site(prefix))
    }

    pub fn site(prefix: &str) -> String {
        format!("{prefix}/lib/python3.12/site-packages")
    }

    /// Adds an installed wheel, such as `nvidia_cublas_cu12-12.4.5.8`, with its `RECORD` file.
    pub fn wheel(self, site: &str, name: &str, folder: &str, files: &str) -> Self {
        let machine = self.files(&format!("{site}/{folder}"), files);
        let line = |file| {
            let size = machine.path(&format!("{site}/{folder}/{file}")).metadata().unwrap().len();
            format!("{folder}/{file},,{size}\r\n")
        };
        let record: String = files.split_whitespace().map(line).collect();
        machine.file(&format!("{site}/{name}.dist-info/RECORD"), record)
    }

    /// Adds the wheels of the runtime, NVRTC and the compiler. CUDA 12's compiler wheel has no
    /// nvcc.
    pub fn wheels(self, site: &str, release: &str) -> Self {
        let major = major_and_minor(release).0;
        let (suffix, static_libraries, compiler) = match major {
            ..13 => (format!("_cu{major}"), "", "nvvm/lib64/libnvvm.so"),
            _ => (
                String::new(),
                "lib/libcudadevrt.a lib/libcudart_static.a",
                "bin/nvcc nvvm/bin/cicc lib/libnvvm.so.4",
            ),
        };
        let tree = |own: &str| {
            if major < 13 { format!("nvidia/cuda_{own}") } else { format!("nvidia/cu{major}") }
        };
        let wheels = [
            (
                "runtime",
                format!("lib/libcudart.so.{major} include/cuda_runtime.h {static_libraries}"),
            ),
            (
                "nvrtc",
                format!(
                    "lib/libnvrtc.so.{major} lib/libnvrtc-builtins.so.{release} include/nvrtc.h"
                ),
            ),
            (
                "nvcc",
                format!(
                    "bin/ptxas nvvm/libdevice/libdevice.10.bc include/crt/host_config.h {compiler}"
                ),
            ),
        ];
        let machine = wheels.iter().fold(self, |machine, (name, files)| {
            machine.wheel(
                site,
                &format!("nvidia_cuda_{name}{suffix}-{release}.99"),
                &tree(name),
                files,
            )
        });
        machine.runtime_headers(&format!("{site}/{}/include", tree("runtime")), release)
    }

    /// Adds an activated virtual environment in `/venv`, with [`Self::wheels`].
    pub fn active_wheels(self, release: &str) -> Self {
        self.venv("/venv").wheels(&Self::site("/venv"), release).var("VIRTUAL_ENV", "/venv")
    }

    /// Adds a conda environment with a [`Self::toolkit`].
    pub fn conda(self, prefix: &str, release: &str) -> Self {
        let target = format!("{prefix}/targets/{}", self.builds_for.folder_names()[0]);
        let records = format!(
            "cuda-version-{release}-h1_3.json cuda-cudart-{release}.77-h1_0.json cuda-nvcc-tools-{release}.85-h1_0.json"
        );
        self.toolkit_in(prefix, &format!("{target}/include"), &format!("{target}/lib"), release)
            .files(&format!("{prefix}/conda-meta"), &records)
    }
}
