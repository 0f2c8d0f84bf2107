//! PyTorch extensions, built repeatedly by pip and uv, which use a new temporary folder each time.

use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_testkit::fixtures::{self, TORCH};
use cudascout_testkit::{Run, write};

use super::site::{Build, Cache, Site};
use crate::Result;

/// A script that runs nvcc without any `-gencode` option but the one for sm_80.
const ONLY_SM_80: &str = r#"for arg; do
    shift
    case $arg in
        -gencode) ;;
        arch=compute_80,*) set -- "$@" -gencode "$arg" ;;
        arch=compute_*) ;;
        *) set -- "$@" "$arg" ;;
    esac
done
exec "$@"
"#;

/// Variables that make PyTorch's builder use the timed compilers, and no launcher that it detects
/// by itself.
pub const VARIABLES: &str = r#"export TORCH_NO_COMPILER_WRAPPER=1 TORCH_CUDA_ARCH_LIST=8.0 MAX_JOBS=1
export CAUSAL_CONV1D_FORCE_BUILD=TRUE CXX=$(timed c++ $LAUNCHER "$(command -v c++)")
export PYTORCH_NVCC=$(timed nvcc $FILTER $LAUNCHER "$CUDA_HOME/bin/nvcc")
"#;
pub const PIP: &str = r#""$VIRTUAL_ENV/bin/python" -m pip install --quiet --no-cache-dir --no-deps \
    --no-build-isolation --upgrade --target installed ../package.tar.gz"#;
/// Installs with uv, after deleting the wheel that uv cached from the last build. `--reinstall`
/// would download PyTorch again.
const UV: &str = r#"uv cache clean --quiet --force "$NAME"; rm -rf installed
uv pip install --quiet --config-file ../uv.toml --no-deps --target installed \
    "$NAME @ file://$SITE/package.tar.gz""#;

pub struct Extension {
    package: &'static str,
    /// The source files to empty before building, which leaves one C++ file and one CUDA file to
    /// compile.
    left_out: &'static [&'static str],
}

pub const CAUSAL_CONV1D: Extension = Extension {
    package: "causal-conv1d==1.7.0",
    left_out: &["csrc/causal_conv1d_fwd.cu", "csrc/causal_conv1d_bwd.cu"],
};
pub const TORCHSORT: Extension = Extension { package: "torchsort==0.1.9", left_out: &[] };
pub const DISCOUNTED_CUMSUM: Extension = Extension {
    package: "torch-discounted-cumsum==1.1.0",
    left_out: &["torch_discounted_cumsum/discounted_cumsum_cpu.cpp"],
};

impl Extension {
    pub fn measure(&self, caches: &[Cache]) -> Result {
        println!(
            "\n| {} | Cache | First | Second | Times less |\n|---|---|--:|--:|--:|",
            self.package
        );
        for &cache in caches {
            let site = &Site::new(cache)?;
            let [first, other] = &self.prepare(site)?;
            let build = |side, environment, options, installer: &str| {
                self.install(site, side, environment, options, installer)
            };

            let cold = build("a", first, "--cache", PIP)?;
            let again = build("a", first, "--cache", PIP)?;
            println!("| pip again | {} |", again.cells_as_second(cold, cache)?);

            // ccache and sccache have no portable mode, so the first build above is their baseline.
            let (is_ours, mut portable) = (cache == Cache::Cudascout, cold);
            if is_ours {
                site.clean()?;
                portable = build("a", first, "--portable", PIP)?;
            }
            let elsewhere = build("b", other, "--portable", PIP)?;
            println!(
                "| pip in another environment | {} |",
                elsewhere.cells_as_second(portable, cache)?
            );
            if is_ours {
                build("b", other, "--portable", &format!("CUDASCOUT_VERIFY=1 {PIP}"))?
                    .check_all_hit()?;
            }

            site.clean()?;
            let cold = build("a", first, "--cache", UV)?;
            let again = build("a", first, "--cache", UV)?;
            println!(
                "| uv again, with build isolation | {} |",
                again.cells_as_second(cold, cache)?
            );
        }
        Ok(())
    }

    /// Builds the extension in folders `a` and `b`. Returns the package's name and both builds.
    pub fn build_on_each_side(&self, site: &Site) -> Result<(&'static str, [Build; 2])> {
        let [first, other] = &self.prepare(site)?;
        let build = |side, environment| self.install(site, side, environment, "--portable", PIP);
        Ok((self.package, [build("a", first)?, build("b", other)?]))
    }

    /// Sets up the package and the compilers, and returns the Python environment of each side.
    fn prepare(&self, site: &Site) -> Result<[PathBuf; 2]> {
        let (first, other) = (TORCH.prefix(), site.path("b/venv"));
        #[cfg(unix)]
        TORCH.copy_into(&other);
        site.install_nvcc("a", &first)?;
        site.install_nvcc("b", &other)?;
        self.pack(site, &[])?;
        write(site.path("only-sm-80"), ONLY_SM_80);
        // Not every package declares PyTorch as a build dependency.
        let needs = format!("[extra-build-dependencies]\n{} = {:?}", self.name(), TORCH.packages());
        write(site.path("uv.toml"), needs);
        Ok([first, other])
    }

    fn install(
        &self,
        site: &Site,
        side: &str,
        environment: &Path,
        options: &str,
        installer: &str,
    ) -> Result<Build> {
        let start = format!("NAME={} FILTER=\"sh $SITE/only-sm-80\"", self.name());
        site.build(side, environment, options, &format!("{start}; {VARIABLES} {installer}"))
    }

    fn name(&self) -> &str {
        self.package.split("==").next().unwrap_or_default()
    }

    pub fn source(&self) -> PathBuf {
        fixtures::source_distribution(self.package)
    }

    /// Creates the site's `package.tar.gz`, with the sources in `left_out` and `also_left_out`
    /// emptied.
    pub fn pack(&self, site: &Site, also_left_out: &[&str]) -> Result {
        Run::ok(Command::new("cp").arg("-r").args([self.source(), site.path("package")]));
        for file in self.left_out.iter().chain(also_left_out) {
            write(site.path("package").join(file), "");
        }
        crate::run(
            Command::new("tar")
                .args(["-czf", "package.tar.gz", "package"])
                .current_dir(site.path("")),
        )
    }
}
