//! Looks up catalog entries by the names that users type, in any case and as file names.

use cudascout_base::{Error, Os, Result};

use super::{Entry, Kind, components, entries};

/// How alike a name must be to be suggested, by the Jaro-Winkler measure.
const MIN_SIMILARITY: f64 = 0.8;

/// Returns the entry of this kind that the user's text means. `typed` may be the name of a part, of
/// its file, or of its component.
pub fn lookup(kind: Kind, typed: &str) -> Result<Entry> {
    // A header set can also be named by any header in it, such as `cublas_v2.h`.
    let by_header_name = || {
        let sets = entries()
            .filter(|entry| kind == Kind::Header && entry.kind == kind && typed.ends_with(".h"));
        sets.filter_map(|set| Some((set.match_score(typed)?, set)))
            .max_by_key(|(strength, _)| *strength)
            .map(|(_, set)| set)
    };
    find(kind, &normalise(typed)).or_else(by_header_name).ok_or_else(|| {
        let other_kind = entries().find(|entry| is_named(*entry, &normalise(typed)));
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

/// Returns the entry that a toolkit must have to satisfy `--need <typed>`.
pub fn lookup_need(typed: &str) -> Result<Entry> {
    let normalised = normalise(typed);
    let component = components().find(|component| normalise(component.name) == normalised);
    let main_part = component.and_then(|component| component.entries().next());
    let part = || entries().find(|entry| is_named(*entry, &normalised));
    main_part.or_else(part).ok_or_else(|| {
        let names = components().map(|component| component.name).chain(entries().map(|e| e.name));
        Error::invalid(format!("unknown component `{typed}`")).with_help(suggest(typed, names))
    })
}

impl Entry {
    /// Returns a name that [`lookup_need`] maps back to this entry. The entry's own name may not
    /// do: `cudart` means the library, so its headers are named `cuda_runtime.h`.
    pub fn need_name(self) -> &'static str {
        let mut names = [self.name, self.component.name, self.file].into_iter();
        names.find(|name| lookup_need(name).is_ok_and(|need| need == self)).unwrap_or(self.name)
    }
}

/// Looks up each name in a list that is separated by commas or whitespace, as [`lookup_need`] does.
pub fn lookup_needs(list: &str) -> Result<Vec<Entry>> {
    let names =
        list.split([',', ';', ' ', '\t', '\n', '"', '\'']).filter(|name| !name.trim().is_empty());
    names.map(lookup_need).collect()
}

fn find(kind: Kind, normalised: &str) -> Option<Entry> {
    let of_kind = || entries().filter(move |entry| entry.kind == kind);
    let static_form =
        || of_kind().find(|entry| is_named(*entry, &format!("{}_static", base_name(normalised))));
    // `header cublasLt` means the headers of cuBLAS, and `lib npp` its first library.
    let by_component = || {
        of_kind().find(|entry| {
            let mut libraries = entry.component.entries().filter(|part| part.kind == Kind::Lib);
            normalise(entry.component.name) == base_name(normalised)
                || kind == Kind::Header && libraries.any(|library| is_named(library, normalised))
        })
    };
    of_kind().find(|entry| is_named(*entry, normalised)).or_else(static_form).or_else(by_component)
}

fn is_named(entry: Entry, normalised: &str) -> bool {
    let same = |name: &str, normalised: &str| {
        name.len() == normalised.len() && name.bytes().map(normalise_byte).eq(normalised.bytes())
    };
    let is_dll = || {
        let rest =
            normalised.split_at_checked(entry.file.len()).filter(|name| same(entry.file, name.0));
        let spelled =
            rest.map_or(normalised.to_owned(), |(_, rest)| format!("{}{rest}", entry.file));
        entry.kind == Kind::Lib && entry.parse(&spelled, Os::Windows).is_some()
    };
    same(entry.name, base_name(normalised))
        || same(entry.file, normalised)
        || same(entry.file, base_name(normalised))
        || normalised.ends_with(".dll") && is_dll()
}

/// Trims and lowercases a name, and replaces `-` with `_`.
fn normalise(typed: &str) -> String {
    typed
        .trim()
        .chars()
        .map(|c| if c.is_ascii() { char::from(normalise_byte(c as u8)) } else { c })
        .collect()
}

fn normalise_byte(byte: u8) -> u8 {
    if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() }
}

/// Strips `lib` or `-l`, and any extension or version, from a normalised name: `libcublas.so.12`
/// gives `cublas`.
fn base_name(normalised: &str) -> &str {
    let stem = normalised.split('.').next().unwrap_or(normalised);
    stem.strip_prefix("lib").or_else(|| stem.strip_prefix("_l")).unwrap_or(stem)
}

fn suggest(typed: &str, names: impl Iterator<Item = &'static str>) -> Option<String> {
    let normalised = normalise(typed);
    let scored =
        names.map(|name| (strsim::jaro_winkler(base_name(&normalised), &normalise(name)), name));
    let (score, name) = scored.reduce(|best, next| if next.0 > best.0 { next } else { best })?;
    (score >= MIN_SIMILARITY).then(|| format!("did you mean `{name}`?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_need_can_be_written_and_read_back() {
        let names = entries().flat_map(|entry| [entry.name, entry.component.name, entry.file]);
        for need in names.flat_map(lookup_need) {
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
