//! `--only-arch`: removes from a call the architectures that none of the user's GPUs would run.
//!
//! **Why it is right.** The driver picks the newest machine code that suits its GPU, or the newest
//! PTX if there is none. That code is kept for each GPU, with its original virtual architecture.
//! For relocatable code a later link chooses, so all the code that suits the GPU is kept. If a GPU
//! can run none of the code, or the call's architectures are not all known, the call is not
//! changed.
//!
//! The result is what nvcc gives for the shorter list, including the value of `__CUDA_ARCH_LIST__`.
//! CUB puts that list into its symbol names. Linking objects with different lists is safe, since
//! the names exist to keep them apart.

use std::ffi::OsString;

use cudascout_base::{Error, Result, System, distinct, vars};
use cudascout_catalog::arch::{Gencode, Sm};
use cudascout_catalog::compat::{native_code_runs, parse_gpus, ptx_runs};

use crate::call::{Call, Flag, Role};

/// Environment variables that show that the compiler was started by ccache, pip or uv, which have
/// caches of their own.
const UNDER_OTHER_CACHE: [&str; 3] = ["CCACHE_DISABLE", "PIP_BUILD_TRACKER", "UV"];

/// One kind of device code that nvcc's flags ask for, such as machine code for sm_86.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Code {
    /// Machine code or PTX.
    Finished(Gencode),
    /// IR for this architecture, which a later link turns into machine code.
    ForLto(Sm),
}

/// Returns the GPUs that `CUDASCOUT_ONLY_ARCH` names, such as `86`. The list is empty if every
/// architecture is wanted.
pub fn wanted_gpus(system: &System) -> Result<Vec<u32>> {
    let Some(list) = system.text_var(vars::ONLY_ARCH) else { return Ok(Vec::new()) };
    if list.eq_ignore_ascii_case("native") {
        let message = format!(
            "{}: `native` needs `cudascout run` or `cudascout env`, which find this machine's \
             GPUs",
            vars::ONLY_ARCH
        );
        let help = "run the build through one of those commands, or list the GPUs, as in `86,90`";
        return Err(Error::invalid(message).with_help(help.to_owned()));
    }
    let gpus = parse_gpus(&list).map_err(|error| error.prefixed_with(vars::ONLY_ARCH))?;
    // `cudascout run` and `env` give ccache, pip and uv separate cache locations. If the variable
    // was set by hand, those tools would cache a result for a few GPUs as if it were the complete
    // one.
    let is_prepared = system
        .text_var(vars::CCACHE_NAMESPACE)
        .is_some_and(|namespace| namespace.contains(vars::ONLY_ARCH_TAG));
    if !is_prepared && UNDER_OTHER_CACHE.iter().any(|name| system.has_var(name)) {
        log::warn!(
            "{} is ignored under ccache, pip and uv; set it through `cudascout run` or `env`",
            vars::ONLY_ARCH
        );
        return Ok(Vec::new());
    }
    Ok(gpus)
}

/// Returns the call's arguments with only the architectures that `gpus` need, or `None` if the call
/// should stay as it is. `dry_run` returns the output of `nvcc --dryrun`, which is needed to expand
/// `-arch=all`.
pub fn narrowed(
    call: &Call,
    gpus: &[u32],
    dry_run: &dyn Fn() -> Option<String>,
) -> Option<Vec<OsString>> {
    let is_only_on_command_line =
        |role| call.raw_args.iter().all(|arg| arg.role != role || arg.is_on_command_line);
    let is_utf8 = call.args.iter().all(|arg| arg.to_str().is_some());
    if gpus.is_empty() || !is_utf8 || !is_only_on_command_line(Role::Architecture) {
        return None;
    }
    let asked = asked_for(call, dry_run)?;
    let is_linked_later =
        call.has_relocatable_device_code() || call.has_switch(&["dlto", "dlink-time-opt"]);
    let needed = gpus.iter().map(|&gpu| needed_by(gpu, &asked, is_linked_later));
    let needed = needed.collect::<Option<Vec<_>>>()?;
    let kept = distinct(needed.into_iter().flatten());

    // Keeping PTX costs nothing extra if machine code is compiled from it anyway.
    let is_free = |code: &Code| match code {
        Code::Finished(Gencode { compute, gpu: None }) => kept
            .iter()
            .any(|other| matches!(other, Code::Finished(other) if other.compute == *compute)),
        _ => false,
    };
    if asked.iter().all(|code| kept.contains(code) || is_free(code)) {
        return None;
    }
    let flags = kept.iter().map(|code| match *code {
        Code::Finished(code) => code.flag(),
        Code::ForLto(sm) => Gencode::ptx(sm).lto_flag(),
    });
    let others = call.without(&[Role::Architecture]).into_iter().map(OsString::from);
    Some(flags.map(OsString::from).chain(others).collect())
}

/// Returns the code among `asked` that `gpu` may use, or `None` if it can run none of it.
fn needed_by(gpu: u32, asked: &[Code], is_linked_later: bool) -> Option<Vec<Code>> {
    // The driver prefers any machine code to PTX, and then the newest architecture.
    let rank = |code: &Code| match *code {
        Code::Finished(Gencode { gpu: Some(sm), .. }) => {
            native_code_runs(sm, gpu, None).then_some((true, sm.number))
        }
        Code::Finished(Gencode { compute: sm, .. }) | Code::ForLto(sm) => {
            ptx_runs(sm, gpu).then_some((false, sm.number))
        }
    };
    let best = asked.iter().filter_map(rank).max()?;
    let has_lto = asked.iter().any(|code| matches!(code, Code::ForLto(_)));
    // `sm_90` and `sm_90a` rank alike, and both stay. The driver knows which it prefers.
    let is_needed = |code: &&Code| {
        rank(code).is_some_and(|code_rank| code_rank == best || is_linked_later || has_lto)
    };
    Some(asked.iter().filter(is_needed).copied().collect())
}

fn asked_for(call: &Call, dry_run: &dyn Fn() -> Option<String>) -> Option<Vec<Code>> {
    let flags = |names: [&'static str; 2]| {
        let is_named = move |flag: &&Flag| names.contains(&&*flag.name);
        call.flags.iter().filter(is_named).map(|flag| &*flag.value)
    };
    let mut asked = Vec::new();
    for value in flags(["gencode", "generate-code"]) {
        let (compute, codes) = value.split_once("arch=")?.1.split_once(",code=")?;
        asked.extend(codes_of(compute, codes)?);
    }
    let codes = Vec::from_iter(flags(["code", "gpu-code"])).join(",");
    match Vec::from_iter(flags(["arch", "gpu-architecture"]))[..] {
        [] if codes.is_empty() => {}
        ["all" | "all-major"] if asked.is_empty() => asked.extend(packed_in(&dry_run()?)?),
        [compute] if !codes.is_empty() => asked.extend(codes_of(compute, &codes)?),
        // `-arch=sm_80` stands for its machine code and its PTX.
        [arch] => {
            let compute = format!("compute_{}", arch.split_once('_')?.1);
            asked.extend(codes_of(&compute, &format!("{arch},{compute}"))?);
        }
        _ => return None,
    }
    Some(asked)
}

/// Parses the two halves of a `-gencode`, such as `compute_80` and `[sm_80,compute_80]`. The list
/// may also be in quotes.
fn codes_of(compute: &str, codes: &str) -> Option<Vec<Code>> {
    let compute = Sm::parse(compute.strip_prefix("compute_")?)?;
    let code = |name: &str| {
        let (kind, sm) = name.trim_matches(['[', ']', '"', '\'', '\\']).split_once('_')?;
        match (kind, Sm::parse(sm)?) {
            ("sm", gpu) => Some(Code::Finished(Gencode { compute, gpu: Some(gpu) })),
            ("compute", sm) if sm == compute => Some(Code::Finished(Gencode::ptx(sm))),
            ("lto", sm) if sm == compute => Some(Code::ForLto(sm)),
            _ => None,
        }
    };
    codes.split(',').map(code).collect()
}

/// Returns the code that fatbinary packs in the output of `nvcc --dryrun`, from arguments such as
/// `--image3=kind=elf,sm=80,file=…`.
fn packed_in(dry_run: &str) -> Option<Vec<Code>> {
    let code = |image: &str| {
        let (kind, rest) = image.split_once(",sm=")?;
        let sm = Sm::parse(rest.split(',').next()?)?;
        match kind {
            "elf" => Some(Code::Finished(Gencode::native(sm))),
            "ptx" => Some(Code::Finished(Gencode::ptx(sm))),
            _ => None,
        }
    };
    dry_run.split("--image3=kind=").skip(1).map(code).collect()
}

#[cfg(test)]
mod tests {
    use cudascout_testkit::Machine;

    use super::*;

    /// Returns the flags that `--only-arch` keeps. In `asked` and in the result, `80:sm_86` is
    /// short for `-gencode=arch=compute_80,code=sm_86`.
    fn kept(asked: &str, gpus: &[u32]) -> Option<String> {
        let flag = |arg: &str| match arg.split_once(':') {
            Some((compute, code)) => format!("-gencode=arch=compute_{compute},code={code}").into(),
            None => arg.into(),
        };
        let call =
            Call::read(&Vec::from_iter(asked.split(' ').map(flag)), &Machine::linux().system());
        let args = narrowed(&call, gpus, &|| None)?.join(" ".as_ref());
        Some(args.to_str()?.replace("-gencode=arch=compute_", "").replace(",code=", ":"))
    }

    #[test]
    fn each_gpu_keeps_what_it_would_have_run() {
        let usual =
            "75:sm_75 80:sm_80 87:sm_87 90a:sm_90a 100f:sm_100f 80:compute_80 120:compute_120";
        for (asked, gpus, expected) in [
            (usual, &[86][..], "80:sm_80"),
            (usual, &[89], "80:sm_80"),
            (usual, &[75, 90], "75:sm_75 90a:sm_90a"),
            (usual, &[103], "100f:sm_100f"),
            (usual, &[110], "80:compute_80"),
            (usual, &[121], "120:compute_120"),
            ("80:[sm_80,sm_86,compute_80] k.cu", &[89], "80:sm_86 k.cu"),
            ("-arch=compute_75 -code=sm_75,sm_80", &[80], "75:sm_80"),
            ("-arch=sm_80 90:sm_90 90a:sm_90a", &[90], "90:sm_90 90a:sm_90a"),
            ("75:sm_75 80:sm_80 86:sm_86 90:sm_90 -dc", &[86], "80:sm_80 86:sm_86 -dc"),
            ("75:lto_75 80:lto_80 90:lto_90", &[86], "75:lto_75 80:lto_80"),
        ] {
            assert_eq!(kept(asked, gpus).as_deref(), Some(expected), "{asked} for {gpus:?}");
        }
    }

    #[test]
    fn a_call_stays_if_a_gpu_has_nothing_in_it_or_nothing_is_saved() {
        for (asked, gpus) in [
            ("90a:sm_90a 100:sm_100", &[86][..]),
            ("80:sm_80 90:sm_90", &[75, 86]),
            ("-arch=sm_80 -ptx", &[86]),
            ("-arch=native", &[86]),
            ("k.cu", &[86]),
        ] {
            assert_eq!(kept(asked, gpus), None, "{asked}");
        }
    }
}
