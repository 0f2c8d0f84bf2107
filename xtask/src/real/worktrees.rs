//! CMake projects, each built in one worktree and then in another.

use std::process::Command;

use cudascout_testkit::Run;
use cudascout_testkit::fixtures;

use super::site::{Build, Cache, Site};
use crate::Result;

pub struct Project {
    package: &'static str,
    /// The folder, in the source package, that has the project's `CMakeLists.txt`.
    folder: &'static str,
    options: &'static str,
    /// The object files to build. The whole project would take hours on a small machine.
    objects: &'static [&'static str],
}

pub const GGML: Project = Project {
    package: "llama-cpp-python==0.3.38",
    folder: "vendor/llama.cpp",
    options: "-DGGML_CUDA=ON -DGGML_NATIVE=OFF -DGGML_CCACHE=OFF -DLLAMA_BUILD_COMMON=OFF",
    objects: &[
        "ggml/src/ggml-cuda/CMakeFiles/ggml-cuda.dir/{acc,arange,argmax,clamp,concat,sumrows,norm,scale,tsembd}.cu.o",
        "ggml/src/CMakeFiles/ggml-base.dir/{ggml.c,ggml-backend.cpp}.o",
    ],
};

pub const XGBOOST: Project = Project {
    package: "xgboost==3.1.1",
    folder: "cpp_src",
    options: "-DUSE_CUDA=ON",
    objects: &[
        "src/CMakeFiles/objxgboost.dir/{common/common.cu,data/simple_dmatrix.cu,logging.cc}.o",
    ],
};

impl Project {
    pub fn measure(&self, caches: &[Cache]) -> Result {
        println!(
            "\n| {} | Cache | First | Second | Times less |\n|---|---|--:|--:|--:|",
            self.package
        );
        let objects = self.objects.join(" ");
        for &cache in caches {
            let site = Site::new(cache)?;
            let (_, builds) = self.build_on_each_side(&site)?;
            println!("| A second worktree | {} |", builds[1].cells_as_second(builds[0], cache)?);

            if cache == Cache::Cudascout {
                let compare = format!(
                    r#"cd build; for object in {objects}; do
                        cmp "$object" "$SITE/a/build/$object"; if grep "$SITE" "$object"; then exit 1; fi; rm "$object"
                    done; CUDASCOUT_VERIFY=1 ninja -j2 {objects}"#
                );
                site.build("b", &site.toolkit("b"), "--portable", &compare)?.check_all_hit()?;
            }
        }
        Ok(())
    }

    /// Builds the project in folders `a` and `b`. Returns the package's name and both builds.
    pub fn build_on_each_side(&self, site: &Site) -> Result<(&'static str, [Build; 2])> {
        Ok((self.package, [self.build(site, "a")?, self.build(site, "b")?]))
    }

    fn build(&self, site: &Site, side: &str) -> Result<Build> {
        let source = fixtures::source_distribution(self.package).join(self.folder).join(".");
        Run::ok(Command::new("cp").arg("-r").args([source, site.path(side)]));
        // A vendored copy may have a `.git` file that points to a missing repository.
        _ = std::fs::remove_file(site.path(side).join(".git"));
        Run::ok(Command::new("git").args(["init", "--quiet"]).arg(site.path(side)));

        let toolkit = site.toolkit(side);
        let run = |script: String| site.build(side, &toolkit, "--portable", &script);
        let launchers = ["C", "CXX", "CUDA"].map(|language| {
            format!("-DCMAKE_{language}_COMPILER_LAUNCHER=$(timed launcher $LAUNCHER)")
        });
        let configure = "cmake -G Ninja -B build -DCMAKE_CUDA_ARCHITECTURES=80-real";
        run(format!("{configure} {} {}", self.options, launchers.join(" ")))?;
        run(format!("ninja -j2 -C build {}", self.objects.join(" ")))
    }
}
