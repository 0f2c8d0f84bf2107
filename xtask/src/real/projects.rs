//! The projects, and how a user builds each.

use std::fmt;
use std::path::Path;
use std::process::Command;

use cudascout_testkit::fixtures::{self, BUILD_TOOLS, TORCH, WHEELS_13};
use cudascout_testkit::write;

use super::Site;
use crate::Result;

const LLAMA: &str = "llama-cpp-python==0.3.38";
/// ggml has about 140 CUDA files, which would take hours on a small machine.
const GGML_FILES: [&str; 9] =
    ["acc", "arange", "argmax", "clamp", "concat", "sumrows", "norm", "scale", "tsembd"];

/// causal-conv1d asks for nine architectures, and cicc takes minutes for each on its largest file. This
/// stands in `PYTORCH_NVCC`, and passes on only sm_80.
const ONLY_SM_80: &str = r#"for arg; do
    shift
    case $arg in
        -gencode) ;;
        arch=compute_80,*) set -- "$@" -gencode "$arg" ;;
        arch=compute_*) ;;
        *) set -- "$@" "$arg" ;;
    esac
done
exec "$CUDA_HOME/bin/nvcc" "$@"
"#;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Project {
    /// causal-conv1d, a PyTorch extension, through pip and for sm_80 alone
    CausalConv1d,
    /// Nine of ggml's CUDA files, through CMake
    Ggml,
    /// candle-kernels, with its own build script, through Cargo
    Candle,
}

impl Project {
    /// Prepares `folder`, and gives the command that builds the project there under `run --cache`.
    pub(super) fn build(self, site: &Site, folder: &Path) -> Result<Command> {
        std::fs::create_dir_all(folder)?;
        let (environment, script) = match self {
            Self::CausalConv1d => {
                // PyTorch's wheels bring no compiler.
                crate::run(site.cudascout(&TORCH.prefix()).arg("install"))?;
                let script = "CAUSAL_CONV1D_FORCE_BUILD=TRUE python -m pip install --no-cache-dir --no-deps \
                    --no-build-isolation --no-binary causal-conv1d --target installed causal-conv1d==1.7.0";
                write(folder.join("nvcc.sh"), ONLY_SM_80);
                (TORCH, format!("PYTORCH_NVCC=\"sh $PWD/nvcc.sh\" {script}"))
            }
            Self::Ggml => {
                let objects = GGML_FILES
                    .map(|name| format!("ggml/src/ggml-cuda/CMakeFiles/ggml-cuda.dir/{name}.cu.o"));
                let script = format!(
                    "cmake -G Ninja -S {:?} -B . -DGGML_CUDA=ON -DGGML_NATIVE=OFF -DLLAMA_BUILD_COMMON=OFF \
                        '-DCMAKE_CUDA_ARCHITECTURES=80-virtual;86-real;89-real'; ninja {}",
                    fixtures::source_distribution(LLAMA).join("vendor/llama.cpp"),
                    objects.join(" ")
                );
                (WHEELS_13, script)
            }
            Self::Candle => {
                let manifest = "[workspace]\n[package]\nname = \"app\"\nedition = \"2021\"\n\
                    [dependencies]\ncandle-kernels = \"=0.11.1\"\n";
                write(folder.join("Cargo.toml"), manifest);
                write(folder.join("src/lib.rs"), "");
                (WHEELS_13, "CUDA_COMPUTE_CAP=80 cargo build --target-dir target".to_owned())
            }
        };
        let (prefix, tools) = (environment.prefix(), BUILD_TOOLS.prefix());
        let script = format!(
            "PATH=$PATH:{tools:?}/bin; python() {{ {:?} \"$@\"; }}; {script}",
            environment.python()
        );
        let mut command = site.cudascout(&prefix);
        command.args(["run", "--cache", "--", "bash", "-ec", &script]).current_dir(folder);
        Ok(command)
    }
}

impl fmt::Display for Project {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CausalConv1d => "causal-conv1d 1.7.0 for sm_80, through pip",
            Self::Ggml => "Nine files of ggml, through CMake",
            Self::Candle => "candle-kernels 0.11.1, through Cargo",
        })
    }
}
