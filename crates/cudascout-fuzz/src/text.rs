//! Fuzz checks for the parsers of user input and of nvcc's output.

use cudascout_action::{Digest, Entry, Fact};
use cudascout_base::{Os, Requirement, Version};
use cudascout_catalog::compat::{self, parse_gpus};
use cudascout_catalog::{self as catalog, Kind};
use cudascout_engine::StoreName;
use cudascout_nvcc::{invariants, prerequisites};

use crate::Parser;

fn to_bytes(samples: &[&str]) -> Vec<Vec<u8>> {
    samples.iter().map(|sample| sample.as_bytes().to_vec()).collect()
}

/// Fuzzes the parsers of versions, of requirements such as `>=12.4`, and of names that have
/// versions in them.
pub const VERSIONS: Parser = Parser {
    name: "versions",
    samples: || {
        to_bytes(&[
            ">=12.4,<13",
            "~=12.4",
            "cu128",
            "12.4.1",
            "535.261.03",
            "libcufft.so.11.2",
            "nvrtc64_120_0.dll",
            "cuda12.9-libcublas-12.9.1.4-lib",
        ])
    },
    check: |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let version = text.parse::<Version>().ok();
        assert_eq!(version.and_then(|version| version.to_string().parse().ok()), version);

        let requirement = text.parse::<Requirement>().ok();
        if let Some(requirement) = &requirement {
            // A patch number is not printed, since no comparison uses it. All else must survive.
            let again: Requirement = requirement.to_string().parse().unwrap();
            assert_eq!(
                (again.to_string(), again.exact()),
                (requirement.to_string(), requirement.exact())
            );
            let is_met = requirement.allows("12.4".parse().ok()) == Some(true);
            assert_eq!(requirement.excludes(&"12.4".parse().unwrap()), !is_met);
        }

        let library = [Os::Linux, Os::Windows]
            .into_iter()
            .find_map(|os| catalog::identify_library(&text, os));
        let major = library.and_then(|library| library.cuda());
        let _ = (catalog::lookup(Kind::Lib, &text), Version::find_in(&text));
        let _ = text
            .parse::<compat::Driver>()
            .map(|driver| (driver.to_string(), driver.branch(), driver.runs(12)));
        let is_store_name = StoreName::of(text.as_ref().as_ref()).release.is_some();
        version.is_some() || requirement.is_some() || major.is_some() || is_store_name
    },
};

/// Fuzzes the parsers of lists of GPU architectures.
pub const ARCHITECTURES: Parser = Parser {
    name: "architectures",
    samples: || {
        to_bytes(&[
            "8.0;9.0a+PTX 100f-real",
            "ampere,sm_90",
            "NVIDIA A100-SXM4-80GB, rtx4090",
            "-gencode arch=compute_80,code=[sm_80,compute_80]",
        ])
    },
    check: |bytes| {
        let Ok(gpus) = parse_gpus(&String::from_utf8_lossy(bytes)) else { return false };
        let written: String = gpus.iter().map(|gpu| format!("sm_{gpu} ")).collect();
        assert_eq!(parse_gpus(&written).unwrap(), gpus);
        true
    },
};

/// Fuzzes the parser of the dependency files (Make rules) that nvcc writes.
pub const DEPFILES: Parser = Parser {
    name: "depfiles",
    samples: || {
        to_bytes(&[
            "k.o : k.cu \\\n    /usr/my\\ files/a.h\n",
            "C:/k.obj : C:\\k.cu \\\r\n  b.h\r\n",
        ])
    },
    check: |bytes| {
        let paths = prerequisites(&String::from_utf8_lossy(bytes));
        let escaped = paths.iter().map(|path| path.to_str().unwrap().replace(' ', "\\ "));
        let rule = format!("k.o : {}", escaped.collect::<Vec<_>>().join("\t"));
        assert_eq!(prerequisites(&rule), paths);
        !paths.is_empty()
    },
};

/// Fuzzes the parser of nvcc's command line.
pub const NVCC_CALLS: Parser = Parser {
    name: "nvcc_calls",
    samples: || {
        to_bytes(&[
            "-c /src/k.cu -o k.o -MD -MF k.d -I/src/a,\"/b\" -isystem /c -t2 -Xcompiler=-fPIC,-O2 -Xptxas -v",
            "-ptx k.cu -gencode=arch=compute_80,code=sm_80 -DA=\\\"b\\\" -Xcompiler -ffile-prefix-map=/a=.",
        ])
    },
    check: |bytes| invariants::command_line(&String::from_utf8_lossy(bytes)),
};

/// Fuzzes the parsers of the commands that `nvcc --dryrun` prints, and of the include path that a
/// host compiler prints.
pub const NVCC_STEPS: Parser = Parser {
    name: "nvcc_steps",
    samples: || {
        to_bytes(&[
            "#$ CICC_PATH=/cuda/nvvm/bin\n\
             #$ /bin/gcc -E -D__CUDACC_VER_MAJOR__=13 \"/src/k.cu\" -o \"/t/tmpxft_00000001_1.ii\"\n\
             #$ \"$CICC_PATH/cicc\" --gen_module_id_file --module_id_file_name /t/tmpxft_1-4_k.module_id \
             \"/t/tmpxft_00000001_1.ii\" -o \"k.ptx\"\n",
            "#include \"...\" search starts here:\n /a\n#include <...> search starts here:\n /b\n",
        ])
    },
    check: |bytes| invariants::printed(&String::from_utf8_lossy(bytes)),
};

/// Fuzzes the scanners of source code, either with preprocessor directives or preprocessed with
/// line markers.
pub const PREPROCESSED: Parser = Parser {
    name: "preprocessed",
    samples: || {
        to_bytes(&[
            "# 0 \"/src/k.cu\"\n# 1 \"/include/a.h\" 1 3\nvoid log(char *); // é\nint n = sizeof(\"/src/k.cu\"); log(\"\\\"/src/é\", (1));\n",
            "#define HAS(x) __has_include(x) /* é\n*/\n#if defined(A) && HAS(<a.h>) \\\n|| C(\"b\", '\"')\n#include B\n",
        ])
    },
    check: invariants::source,
};

/// Fuzzes the parser of the compile cache's entries, which list the files that they depend on.
pub const CACHE_ENTRIES: Parser = Parser {
    name: "cache_entries",
    samples: || {
        let digest = Digest::of("");
        let facts = vec![Fact::Contents("1>/k.cu".into(), digest), Fact::Absent(">a.h".into())];
        let outputs = [("k.o".to_owned(), digest)].into();
        vec![Entry { key: digest, facts, outputs, printed: None, milliseconds: 5 }.encode()]
    },
    check: |bytes| {
        let Some(entry) = Entry::decode(bytes) else { return false };
        assert_eq!(Entry::decode(&entry.encode()), Some(entry));
        true
    },
};
