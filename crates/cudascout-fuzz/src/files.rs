//! Fuzz checks for the parsers that read files. Each input is written to disk first.

use std::path::Path;

use cudascout_base::{Arch, Platform, Version, Via};
use cudascout_binary::{Binary, Loader, check_archive, fatbin};
use cudascout_catalog::Kind;
use cudascout_doctor::Assumed;
use cudascout_engine::{Lock, Project};
use cudascout_testkit::{Machine, Run, TestWheel, fake_binary, write};

use crate::Parser;

/// Runs `check` on a fake machine with `contents` at `path`, and then restores the file. The
/// machine is reused, because building one for each input is too slow.
fn with_file(path: &str, contents: &[u8], check: impl FnOnce(&Machine, &Path) -> bool) -> bool {
    thread_local! {
        static MACHINE: Machine = machine();
    }
    MACHINE.with(|machine| {
        let path = machine.path(path);
        let original = std::fs::read(&path).unwrap_or_default();
        write(&path, contents);
        let is_accepted = check(machine, &path);
        write(&path, original);
        is_accepted
    })
}

/// Returns a fake machine on which a search reads every one of [`METADATA_FILES`].
fn machine() -> Machine {
    let venv = Machine::site("/venv");
    (Machine::linux().active_wheels("13.0"))
        .wheel(&venv, "nvidia_nccl_cu12-2.21.5", "nvidia/nccl", "lib/libnccl.so.2")
        .wheel(&venv, "nvidia_nccl_cu13-2.27.7", "nvidia/nccl", "lib/libnccl.so.2")
        .files("/usr/local/cuda", "bin/nvcc lib64/libnvvm.so.4")
        .files("/usr/lib64", "libcudart.so.12")
        .var("PATH", "/usr/local/cuda/bin")
        .var("IN_NIX_SHELL", "pure")
        .var("buildInputs", "/store/cuda12.9-cuda_cudart-12.9.79")
}

/// Fuzzes the parser of glibc's `ld.so.cache`.
pub const LD_CACHE: Parser = Parser {
    name: "ld_cache",
    samples: || {
        vec![fake_binary::ld_cache(Arch::X86_64, &["/lib/libc.so.6", "/usr/lib64/libcudart.so.12"])]
    },
    check: |bytes| {
        with_file("/etc/ld.so.cache", bytes, |machine, _| {
            let (system, name) = (machine.system(), "libcudart.so.12");
            let places: Vec<_> = Loader::new(&system).fallback_candidates(name).collect();
            assert!(places.iter().all(|place| place.path.starts_with(machine.root())));
            places.iter().any(|place| place.via == Via::LdCache)
        })
    },
};

/// Fuzzes the parsers of ELF and PE files, and of archives of them.
pub const BINARIES: Parser = Parser {
    name: "binaries",
    samples: || {
        let both = platforms().map(|platform| {
            [fake_binary::library(platform, &["a", "b"]), fake_binary::archive(platform)]
        });
        both.concat()
    },
    check: |bytes| {
        with_file("/binary", bytes, |_, path| {
            let binary = Binary::open(path).inspect(|binary| {
                let _ = (binary.links(), binary.imports(), binary.exports());
                let _ = (binary.section(".text"), binary.is_stub_at(path));
                let _ = (binary.static_runtime(), binary.file_version());
            });
            binary.is_ok()
                || platforms().iter().any(|platform| check_archive(path, *platform).is_ok())
        })
    },
};

fn platforms() -> [Platform; 2] {
    ["linux-x86_64", "windows-arm64"].map(|name| name.parse().unwrap())
}

/// Fuzzes the parser of the fat binaries that hold GPU code.
pub const FATBINS: Parser = Parser {
    name: "fatbins",
    samples: || vec![fake_binary::fatbin(&[80, 90])],
    check: |bytes| {
        with_file("/fatbin", bytes, |_, path| {
            let images = fatbin::Contents::of_whole_file(path).codes;
            assert!(images.len() <= bytes.len() / 48);
            let files = [(path, fatbin::Contents::with_embedded_images(path))];
            let needs = cudascout_inspect::GpuNeeds::of(&files, Some(13), &[]);
            assert!(
                needs
                    .partial
                    .iter()
                    .all(|gpu| needs.complete.iter().all(|it| it.number != gpu.number))
            );
            !images.is_empty()
        })
    },
};

#[rustfmt::skip]
const METADATA_FILES: [(&str, &str); 9] = [
    ("/venv/lib/python3.12/site-packages/nvidia_nccl_cu13-2.27.7.dist-info/METADATA", "Provides-Extra: a\nRequires-Dist: nvidia-cublas[b]>=13,<14; (extra == 'a' or os_name != \"nt\") and python_version > '3'\n"),
    ("/venv/pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = true\nversion = 3.12.1\n"),
    ("/venv/lib/python3.12/site-packages/nvidia_nccl_cu13-2.27.7.dist-info/RECORD", "nvidia/nccl/lib/libnccl.so.2,sha256=a,209\n"),
    ("/venv/lib/python3.12/site-packages/nvidia/cu13/include/cuda_runtime_api.h", "#define CUDART_VERSION 13000\n"),
    ("/venv/lib/python3.12/site-packages/nvidia/cu13/include/crt/host_config.h", "#if __GNUC__ > 15\n#error unsupported GNU version\n"),
    ("/usr/local/cuda/version.json", r#"{"cuda": {"version": "12.4.1"}}"#),
    ("/usr/local/cuda/version.txt", "CUDA Version 11.0.228\n"),
    ("/usr/local/cuda/bin/nvcc", "#!/bin/sh\nexec /opt/bin/nvcc \"$@\" # compilation tools, release 12.4, V12.4\n"),
    ("/store/cuda12.9-cuda_cudart-12.9.79/nix-support/propagated-build-inputs", "/store/a /store/b\n"),
];

/// Fuzzes the parsers of files that describe versions and environments, such as `pyvenv.cfg`. The
/// input's first byte selects the file.
pub const METADATA: Parser = Parser {
    name: "metadata",
    samples: || {
        (0..)
            .zip(METADATA_FILES)
            .map(|(which, (_, text))| [&[which], text.as_bytes()].concat())
            .collect()
    },
    check: |bytes| {
        let Some((which, contents)) = bytes.split_first() else { return false };
        let (path, _) = METADATA_FILES[usize::from(*which) % METADATA_FILES.len()];
        with_file(path, contents, |machine, _| {
            let all = cudascout_doctor::Machine::new(&machine.request(), Assumed::default(), &[])
                .unwrap();
            cudascout_doctor::doctor(&all, true, cudascout_doctor::RemoteCheck::NotSet);
            let Ok(toolkit) = all.survey.toolkit() else { return false };
            let major = |release: Option<Version>| release.map(|release| release.major());
            for found in
                ["cudart", "nccl"].into_iter().flat_map(|name| toolkit.locate(Kind::Lib, name))
            {
                let _ = found.version();
                assert!(found.cuda().is_none() || major(found.cuda()) == major(toolkit.cuda()));
            }
            true
        })
    },
};

/// Fuzzes the parsers of `cudascout.toml` and `cudascout.lock`.
pub const PROJECTS: Parser = Parser {
    name: "projects",
    samples: || {
        let hash = "a".repeat(64);
        let lock = format!(
            "version = 1\ncuda = \"13.0.2\"\nneed = [\"cublas\"]\n[platform.x86_64-linux]\n\
             wheels = [{{ name = \"nvidia-cublas\", version = \"13.1.0.3\", sha256 = \"{hash}\" }}]\n"
        );
        let project = "cuda = \">=12.4\"\nneed = [\"nvcc\"]\narch = [\"80\"]\npython = \".venv\"\ncache = true\n";
        vec![lock.into(), project.into()]
    },
    check: |bytes| {
        with_file("/app/cudascout.toml", bytes, |machine, path| {
            let lock = Lock::read(path).ok().flatten();
            // Package names from a lock file end up in file names and in an installer's arguments.
            let platform = lock.as_ref().and_then(|lock| lock.platform(platforms()[0]));
            for package in platform.iter().flat_map(|platform| &platform.wheels) {
                assert!(!package.name.starts_with('-') && !package.name.contains(['/', ' ', '\n']));
            }
            lock.is_some() || Project::read(&machine.path("/app"), &machine.system()).is_ok()
        })
    },
};

/// Fuzzes the rewriting of a Linux program's rpath for a bundle. If that succeeds, the file must
/// have the new rpath.
pub const PROGRAMS: Parser = Parser {
    name: "programs",
    samples: || {
        let folder = cudascout_testkit::scratch();
        write(folder.path().join("app.c"), "int main() {}");
        let mut cc = std::process::Command::new("cc");
        Run::ok(cc.args(["app.c", "-s", "-Wl,-z,noseparate-code"]).current_dir(folder.path()));
        vec![std::fs::read(folder.path().join("a.out")).unwrap()]
    },
    check: |bytes| {
        with_file("/program", bytes, |_, path| {
            let links = || Binary::open(path).and_then(|binary| binary.links());
            let Ok(before) = links() else { return false };
            let is_changed =
                cudascout_bundle::relink(path, "$ORIGIN", &[&"new".to_owned()]).is_ok();
            if is_changed && let Ok(after) = links() {
                assert_eq!(
                    (after.rpath.as_deref(), after.needed.len()),
                    (Some("$ORIGIN"), before.needed.len() + 1)
                );
            }
            is_changed
        })
    },
};

#[rustfmt::skip]
const WHEEL_FILES: [(&str, &str); 5] = [
    ("app-1.0.dist-info/METADATA", "Name: app\nProvides-Extra: a\nRequires-Dist: cuda-toolkit[nvrtc]==13.*; extra == 'a'\nRequires-Dist: torch>=2.8,\n <2.9\n\nText"),
    ("app-1.0.dist-info/RECORD", "app/__init__.py,sha256=a,18\n\"a,b\",,\n"),
    ("app-1.0.dist-info/top_level.txt", "app\n"),
    ("app/__init__.py", "\"\"\"Text.\"\"\"\nimport torch as t\ntry:\n    from . import (ext, b)\nexcept ImportError:\n    pass\n"),
    ("app/kernel.so", "//\n// Generated by NVIDIA NVVM Compiler\n.version 8.0\n.target sm_80\n.visible .entry k()\n{\n}\n\0"),
];

/// Fuzzes the reading of a wheel. The input's first byte selects which file's contents the rest is,
/// or that it is a file name. Mutating the archive itself would only test the checksums of the
/// `zip` crate.
pub const WHEELS: Parser = Parser {
    name: "wheels",
    samples: || {
        let texts = WHEEL_FILES.iter().map(|(_, text)| *text).chain(["app-1.0.data/platlib/a/b"]);
        (0..).zip(texts).map(|(which, text)| [&[which], text.as_bytes()].concat()).collect()
    },
    check: |bytes| {
        let Some((which, contents)) = bytes.split_first() else { return false };
        let extension = fake_binary::library(platforms()[0], &["libnvrtc.so.13", "libc10.so"]);
        let wheel = TestWheel::default().file("app/ext.so", extension);
        let wheel = match WHEEL_FILES.get(usize::from(*which) % (WHEEL_FILES.len() + 1)) {
            Some((name, _)) => wheel.file(name, contents),
            None => wheel.file(&String::from_utf8_lossy(contents), ""),
        };
        with_file(&format!("/{}", TestWheel::NAME), &wheel.bytes(), |machine, path| {
            let here = cudascout_doctor::Machine::new(&machine.request(), Assumed::default(), &[]);
            cudascout_doctor::why_wheel(&here.unwrap(), path).is_ok()
        })
    },
};
