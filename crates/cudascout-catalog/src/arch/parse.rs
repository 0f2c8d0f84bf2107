//! Parses lists of GPU architectures in the spellings of nvcc, CMake, PyTorch and Rust's CUDA
//! crates.

use cudascout_base::{Error, Result};

use super::{Gencode, Sm};

/// One entry of a list of architectures.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    /// Exactly this `-gencode` target.
    Code(Gencode),
    /// A GPU generation such as `ampere`: native code for each of these architectures that nvcc
    /// supports, and PTX for the last.
    Generation(&'static [u32]),
    /// Code for the GPUs of this machine.
    Native,
    /// Every architecture that nvcc supports.
    All,
    /// The first architecture of each major compute capability, such as 80 and 90.
    AllMajor,
}

const GENERATIONS: &[(&str, &[u32])] = &[
    ("kepler", &[35]),
    ("maxwell", &[50, 52]),
    ("pascal", &[60, 61]),
    ("volta", &[70]),
    ("turing", &[75]),
    ("ampere", &[80, 86]),
    ("ada", &[89]),
    ("hopper", &[90]),
    ("blackwell", &[100, 103, 120, 121]),
    ("rubin", &[107]),
];

/// Parses a list such as `8.0;9.0+PTX`, `ampere` or `arch=compute_80,code=sm_80`.
pub fn parse(list: &str) -> Result<Vec<Item>> {
    let lowercase = list.to_ascii_lowercase();
    let words = lowercase.split(|c: char| c == ';' || c == ',' || c.is_whitespace());
    let mut items = Vec::new();
    // In nvcc's spelling, `arch=` sets `compute` for the `code=` that follows. The value of `code=`
    // may be a list in quotes or brackets, which spans several words.
    let (mut compute, mut in_list) = (None, false);
    let mut awaits_code = false;
    for word in words {
        let unknown = || {
            Error::invalid(format!("unknown architecture `{word}`")).with_help(
                "write it like 80, 8.6+PTX, sm_90a, ampere, native, all or arch=compute_80,code=sm_80".to_owned(),
            )
        };
        let flags = ["--generate-code", "-gencode", "-arch="];
        let without_flag = flags
            .iter()
            .fold(word.trim_start_matches(['"', '\'']), |word, flag| word.trim_start_matches(flag));
        let without_flag = without_flag.trim_start_matches(['=', '"', '\'']);
        let code = without_flag.strip_prefix("code=");
        let name = code.unwrap_or(without_flag).trim_matches(['[', ']', '"', '\'', '\\']);
        if let Some(arch) = name.strip_prefix("arch=") {
            compute = Some(arch.strip_prefix("compute_").and_then(Sm::parse).ok_or_else(unknown)?);
            awaits_code = true;
        } else if code.is_some() || in_list && !name.is_empty() {
            let compute = compute.ok_or_else(unknown)?;
            items.push(Item::Code(match name.strip_prefix("sm_") {
                Some(gpu) => Gencode { compute, gpu: Some(Sm::parse(gpu).ok_or_else(unknown)?) },
                None => Gencode::ptx(
                    name.strip_prefix("compute_").and_then(Sm::parse).ok_or_else(unknown)?,
                ),
            }));
            let opens_list = code.is_some_and(|code| code.starts_with(['[', '"', '\'', '\\']));
            in_list = (in_list || opens_list) && !word.ends_with([']', '"', '\'']);
            awaits_code = false;
        } else if !name.is_empty() {
            items.extend(parse_short_form(name).ok_or_else(unknown)?);
        }
    }
    match (awaits_code, items.is_empty()) {
        (true, _) => Err(Error::invalid(format!("`{list}` has an `arch=` without a `code=`"))),
        (_, true) => Err(Error::invalid(format!("`{list}` names no architecture"))),
        _ => Ok(items),
    }
}

/// Parses one word that is not in nvcc's `arch=…,code=…` form, such as `8.6+ptx`, `sm_90` or `all`.
fn parse_short_form(word: &str) -> Option<Vec<Item>> {
    let generation = GENERATIONS.iter().find(|(name, _)| *name == word.trim_end_matches("+ptx"));
    let named = match word {
        "native" => Some(Item::Native),
        "all" => Some(Item::All),
        "all-major" => Some(Item::AllMajor),
        _ => generation.map(|(_, numbers)| Item::Generation(numbers)),
    };
    if let Some(item) = named {
        return Some(vec![item]);
    }
    let suffixes = [("+ptx", true, true), ("-real", true, false), ("-virtual", false, true)];
    let by_suffix = suffixes
        .into_iter()
        .find_map(|(suffix, native, ptx)| Some((word.strip_suffix(suffix)?, native, ptx)));
    // Without a suffix, each spelling means what it does in its own tool: nvcc's `compute_80` is
    // PTX, nvcc's `sm_80` and PyTorch's `8.0` are native code, and CMake's `80` is both.
    let (name, native, ptx) = by_suffix.unwrap_or(match word {
        _ if word.starts_with("compute_") => (word, false, true),
        _ if word.starts_with("sm") || word.contains('.') => (word, true, false),
        _ => (word, true, true),
    });
    let sm = Sm::parse(
        ["compute_", "sm_", "sm"].iter().find_map(|start| name.strip_prefix(start)).unwrap_or(name),
    )?;
    let codes = [native.then_some(Gencode::native(sm)), ptx.then_some(Gencode::ptx(sm))];
    Some(codes.into_iter().flatten().map(Item::Code).collect())
}

impl Sm {
    /// Parses `86`, `8.6`, `90a` or `10.0f`.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_suffix(['a', 'f']).unwrap_or(text);
        let number = match digits.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => [major, minor].concat(),
            _ => digits.to_owned(),
        };
        // The range allows for future GPUs, but rejects a CUDA major such as 12 and a typo such as
        // 860.
        let number = number.parse().ok().filter(|number| (20..300).contains(number))?;
        Some(Self { number, suffix: text[digits.len()..].chars().next() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn codes(list: &str) -> String {
        let flag = |item: Item| match item {
            Item::Code(code) => {
                code.flag().replace("-gencode=arch=compute_", "").replace(",code=", ":")
            }
            other => format!("{other:?}"),
        };
        parse(list).unwrap().into_iter().map(flag).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn every_spelling_means_what_its_tool_means() {
        for (list, meaning) in [
            ("80", "80:sm_80 80:compute_80"),
            ("80-real;86-virtual", "80:sm_80 86:compute_86"),
            ("8.6", "86:sm_86"),
            ("8.0 10.0a+PTX", "80:sm_80 100a:sm_100a 100a:compute_100a"),
            ("sm_90a,compute_90", "90a:sm_90a 90:compute_90"),
            ("100f-real", "100f:sm_100f"),
            ("-arch=SM_80\r\n", "80:sm_80"),
            ("Ampere native;all\nall-major", "Generation([80, 86]) Native All AllMajor"),
            ("arch=compute_80,code=sm_86", "80:sm_86"),
            ("-gencode=arch=compute_80,code=sm_80;8.9", "80:sm_80 89:sm_89"),
            (
                "-gencode arch=compute_80,code=[sm_80,compute_80] sm_90",
                "80:sm_80 80:compute_80 90:sm_90",
            ),
            (
                r#"-gencode arch=compute_80,code=\"sm_80,sm_86\",sm_90"#,
                "80:sm_80 80:sm_86 90:sm_90",
            ),
        ] {
            assert_eq!(codes(list), meaning, "{list}");
        }
    }

    #[test]
    fn what_is_no_architecture_is_refused() {
        for list in [
            "",
            ";",
            "8",
            "8.66",
            "12",
            "860",
            "sm_",
            "90b",
            "hoper",
            "arch=compute_80",
            "code=sm_80",
            "-gencode",
            "é",
        ] {
            assert!(parse(list).is_err(), "{list}");
        }
    }
}
