//! Names as people type them.

use cudascout_base::{Error, Os, Result};

use super::{Entry, Kind, components, entries};

/// How alike a name must be to be suggested, by the Jaro-Winkler measure.
const SIMILAR: f64 = 0.8;

/// The entry that `typed` means: a part, its file, or a component with a part of that kind.
pub fn lookup(kind: Kind, typed: &str) -> Result<Entry> {
    // A set of headers also goes by any header that it claims, such as `cublas_v2.h`.
    let by_claim = || {
        let sets = entries()
            .filter(|entry| kind == Kind::Header && entry.kind == kind && typed.ends_with(".h"));
        sets.filter_map(|set| Some((set.claim_on(typed)?, set)))
            .max_by_key(|(strength, _)| *strength)
            .map(|(_, set)| set)
    };
    find(kind, &fold(typed)).or_else(by_claim).ok_or_else(|| {
        let other_kind = entries().find(|entry| is_named(*entry, &fold(typed)));
        let help = other_kind
            .map(|entry| {
                format!(
                    "`{}` is a {}: use the kind `{}`",
                    entry.name,
                    entry.kind.noun(),
                    entry.kind
                )
            })
            .or_else(|| suggest(typed, kind.names()));
        Error::invalid(format!("unknown {} `{typed}`", kind.noun())).with_help(help)
    })
}

/// The entry that a toolkit must have, to meet a need for `typed`.
pub fn lookup_need(typed: &str) -> Result<Entry> {
    let folded = fold(typed);
    let component = components().find(|component| fold(component.name) == folded);
    let principal = component.and_then(|component| component.entries().next());
    let part = || entries().find(|entry| is_named(*entry, &folded));
    principal.or_else(part).ok_or_else(|| {
        let names = components().map(|component| component.name).chain(entries().map(|e| e.name));
        Error::invalid(format!("unknown component `{typed}`")).with_help(suggest(typed, names))
    })
}

impl Entry {
    /// The word that [`lookup_need`] reads as this entry. Its own name may mean another: `cudart` is the
    /// library, so its headers are `cuda_runtime.h`.
    pub fn need_name(self) -> &'static str {
        let mut words = [self.name, self.component.name, self.file].into_iter();
        words.find(|word| lookup_need(word).is_ok_and(|need| need == self)).unwrap_or(self.name)
    }
}

/// The entries for a list of needs, with commas or blanks between them.
pub fn lookup_needs(list: &str) -> Result<Vec<Entry>> {
    let names =
        list.split([',', ';', ' ', '\t', '\n', '"', '\'']).filter(|name| !name.trim().is_empty());
    names.map(lookup_need).collect()
}

fn find(kind: Kind, folded: &str) -> Option<Entry> {
    let of_kind = || entries().filter(move |entry| entry.kind == kind);
    let static_form =
        || of_kind().find(|entry| is_named(*entry, &format!("{}_static", bare(folded))));
    // `header cublasLt` means the headers of cuBLAS, and `lib npp` its first library.
    let by_component = || {
        of_kind().find(|entry| {
            let mut libraries = entry.component.entries().filter(|part| part.kind == Kind::Lib);
            fold(entry.component.name) == bare(folded)
                || kind == Kind::Header && libraries.any(|library| is_named(library, folded))
        })
    };
    of_kind().find(|entry| is_named(*entry, folded)).or_else(static_form).or_else(by_component)
}

fn is_named(entry: Entry, folded: &str) -> bool {
    let same = |name: &str, folded: &str| {
        name.len() == folded.len() && name.bytes().map(fold_byte).eq(folded.bytes())
    };
    let is_dll = || {
        let rest =
            folded.split_at_checked(entry.file.len()).filter(|name| same(entry.file, name.0));
        let spelled = rest.map_or(folded.to_owned(), |(_, rest)| format!("{}{rest}", entry.file));
        entry.kind == Kind::Lib && entry.parse(&spelled, Os::Windows).is_some()
    };
    same(entry.name, bare(folded))
        || same(entry.file, folded)
        || same(entry.file, bare(folded))
        || folded.ends_with(".dll") && is_dll()
}

fn fold(typed: &str) -> String {
    typed
        .trim()
        .chars()
        .map(|c| if c.is_ascii() { char::from(fold_byte(c as u8)) } else { c })
        .collect()
}

fn fold_byte(byte: u8) -> u8 {
    if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() }
}

/// The name less `lib`, `-l`, and any extension or version.
fn bare(folded: &str) -> &str {
    let stem = folded.split('.').next().unwrap_or(folded);
    stem.strip_prefix("lib").or_else(|| stem.strip_prefix("_l")).unwrap_or(stem)
}

fn suggest(typed: &str, names: impl Iterator<Item = &'static str>) -> Option<String> {
    let folded = fold(typed);
    let scored = names.map(|name| (strsim::jaro_winkler(bare(&folded), &fold(name)), name));
    let (score, name) = scored.reduce(|best, next| if next.0 > best.0 { next } else { best })?;
    (score >= SIMILAR).then(|| format!("did you mean `{name}`?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_need_can_be_written_and_read_back() {
        let words = entries().flat_map(|entry| [entry.name, entry.component.name, entry.file]);
        for need in words.flat_map(lookup_need) {
            assert_eq!(lookup_need(need.need_name()).unwrap(), need);
        }
        assert_eq!(crate::entry(Kind::Header, "cudart").need_name(), "cuda_runtime.h");
    }

    #[test]
    fn names_match_as_people_type_them() {
        for (kind, typed, name) in [
            (Kind::Lib, "nvjitlink", "nvJitLink"),
            (Kind::Lib, " CUBLAS ", "cublas"),
            (Kind::Lib, "libcublas", "cublas"),
            (Kind::Lib, "libcublasLt.so.12", "cublasLt"),
            (Kind::Lib, "-lcudart", "cudart"),
            (Kind::Lib, "nvrtc64_120_0.dll", "nvrtc"),
            (Kind::Lib, "nvrtc-builtins64_126.dll", "nvrtc-builtins"),
            (Kind::Lib, "libnvidia-ml.so.1", "nvml"),
            (Kind::Lib, "driver", "cuda"),
            (Kind::Lib, "tensorrt", "nvinfer"),
            (Kind::Header, "nvJitLink", "nvjitlink"),
            (Kind::Header, "cuda_runtime.h", "cudart"),
            (Kind::Header, "libmathdx.h", "mathdx"),
            (Kind::Header, "cublasLt", "cublas"),
            (Kind::Tool, "NVCC.exe", "nvcc"),
            (Kind::Tool, "compute_sanitizer", "compute-sanitizer"),
            (Kind::Static, "cudart", "cudart_static"),
            (Kind::Static, "libcudadevrt.a", "cudadevrt"),
            (Kind::Bitcode, "libdevice", "device"),
            (Kind::Bitcode, "libdevice.10.bc", "device"),
        ] {
            assert_eq!(lookup(kind, typed).unwrap().name, name);
        }
    }

    #[test]
    fn every_name_finds_its_own_entry_and_its_links_lead_somewhere() {
        for entry in entries() {
            assert_eq!(lookup(entry.kind, entry.name).unwrap(), entry);
            assert_eq!(entries().filter(|other| *other == entry).count(), 1, "{entry}");
            assert!(entry.dependencies().all(|dependency| dependency != entry));
            let sets = entry.group().map(|group| group.complete_sets());
            assert!(sets.is_none_or(|sets| !sets.is_empty()));
        }
    }

    #[test]
    fn an_unknown_name_gets_a_suggestion() {
        assert_eq!(
            lookup(Kind::Lib, "cublass").unwrap_err().help(),
            Some("did you mean `cublas`?")
        );
        assert_eq!(lookup_need("nvc").unwrap_err().help(), Some("did you mean `nvcc`?"));
        let wrong_kind = lookup(Kind::Lib, "nvcc").unwrap_err();
        assert_eq!(wrong_kind.help(), Some("`nvcc` is a tool: use the kind `tool`"));
    }
}
