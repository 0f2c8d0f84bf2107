//! Drops from a call the code that none of the user's GPUs would run. It is done only on request.
//!
//! **Why it is right.** A driver takes the newest machine code that suits its GPU, and only if there is none
//! the newest PTX. That piece is kept for each GPU, with the virtual architecture that it had. Of relocatable
//! code a later link chooses, so every piece that suits is kept. If a GPU has no such piece, or the call's
//! architectures are not all known, the call stays as it is.
//!
//! The result is nvcc's for the shorter list, also in `__CUDA_ARCH_LIST__`. CUB puts that list into its names,
//! which is safe across objects with different lists, since keeping those apart is what the names are for.

use std::ffi::OsString;

use cudascout_base::{Error, Result, System, distinct, vars};
use cudascout_catalog::arch::{Gencode, Sm};
use cudascout_catalog::compat::{native_code_runs, parse_gpus, ptx_runs};

use crate::call::{Call, Flag, Role};

/// ccache, pip and uv set these for the programs that they start.
const UNDER_OTHER_CACHE: [&str; 3] = ["CCACHE_DISABLE", "PIP_BUILD_TRACKER", "UV"];

/// One piece of device code that a call asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Code {
    /// Machine code or PTX.
    Finished(Gencode),
    /// IR for this architecture, which a later link turns into machine code.
    ForLto(Sm),
}

/// The GPUs that the variable names. There are none if every architecture is wanted.
pub fn wanted_gpus(system: &System) -> Result<Vec<u32>> {
    let Some(list) = system.text_var(vars::ONLY_ARCH) else { return Ok(Vec::new()) };
    if list.eq_ignore_ascii_case("native") {
        let message = format!(
            "{}: only `cudascout run` and `env` can find this machine's GPUs",
            vars::ONLY_ARCH
        );
        return Err(
            Error::invalid(message).with_help("use one of them, or name the GPUs".to_owned())
        );
    }
    let gpus = parse_gpus(&list).map_err(|error| error.within(vars::ONLY_ARCH))?;
    // `run` and `env` give these caches another place. Set by hand, the variable would let them keep a result
    // for a few GPUs as the whole one.
    let is_prepared = system
        .text_var(vars::CCACHE_NAMESPACE)
        .is_some_and(|own| own.contains(vars::ONLY_ARCH_TAG));
    if !is_prepared && UNDER_OTHER_CACHE.iter().any(|name| system.has_var(name)) {
        log::warn!(
            "{} is ignored under ccache, pip and uv, unless `cudascout run` or `env` has seen it",
            vars::ONLY_ARCH
        );
        return Ok(Vec::new());
    }
    Ok(gpus)
}

/// The call's arguments for these GPUs alone, unless nothing would be saved. `dry_run` gives nvcc's steps.
pub fn narrowed(
    call: &Call,
    gpus: &[u32],
    dry_run: &dyn Fn() -> Option<String>,
) -> Option<Vec<OsString>> {
    let is_own = |role| call.typed.iter().all(|own| own.role != role || own.is_on_command_line);
    let is_text = call.args.iter().all(|arg| arg.to_str().is_some());
    if gpus.is_empty() || !is_text || !is_own(Role::Architecture) {
        return None;
    }
    let asked = asked_for(call, dry_run)?;
    let is_linked_later =
        call.has_relocatable_device_code() || call.has_switch(&["dlto", "dlink-time-opt"]);
    let needed = gpus.iter().map(|&gpu| needed_by(gpu, &asked, is_linked_later));
    let needed = needed.collect::<Option<Vec<_>>>()?;
    let kept = distinct(needed.into_iter().flatten());

    // PTX costs nothing more where machine code is made from it.
    let is_free = |code: &Code| match code {
        Code::Finished(Gencode { compute, gpu: None }) => {
            kept.iter().any(|own| matches!(own, Code::Finished(own) if own.compute == *compute))
        }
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

/// `None` if nothing that is asked for would run on the GPU.
fn needed_by(gpu: u32, asked: &[Code], is_linked_later: bool) -> Option<Vec<Code>> {
    // A driver prefers any machine code to PTX, and then the newer.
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
    let is_needed =
        |code: &&Code| rank(code).is_some_and(|own| own == best || is_linked_later || has_lto);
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

/// Reads `compute_80` and `[sm_80,compute_80]`. A list may be in quotes too.
fn codes_of(compute: &str, codes: &str) -> Option<Vec<Code>> {
    let compute = Sm::parse(compute.strip_prefix("compute_")?)?;
    let code = |word: &str| {
        let (kind, sm) = word.trim_matches(['[', ']', '"', '\'', '\\']).split_once('_')?;
        match (kind, Sm::parse(sm)?) {
            ("sm", gpu) => Some(Code::Finished(Gencode { compute, gpu: Some(gpu) })),
            ("compute", sm) if sm == compute => Some(Code::Finished(Gencode::ptx(sm))),
            ("lto", sm) if sm == compute => Some(Code::ForLto(sm)),
            _ => None,
        }
    };
    codes.split(',').map(code).collect()
}

/// What fatbinary is given in a dry run, as in `--image3=kind=elf,sm=80,file=…`.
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

    /// In both lists, `80:sm_86` stands for `-gencode=arch=compute_80,code=sm_86`.
    fn kept(asked: &str, gpus: &[u32]) -> Option<String> {
        let flag = |word: &str| match word.split_once(':') {
            Some((compute, code)) => format!("-gencode=arch=compute_{compute},code={code}").into(),
            None => word.into(),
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
