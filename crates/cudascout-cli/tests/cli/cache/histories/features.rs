//! The building blocks of the random test programs, and the events that can happen to them.

/// A few lines of a test program, and the edits that change what they compile to.
pub struct Feature {
    pub name: &'static str,
    pub code: &'static str,
    pub flags: &'static str,
    /// A shell command that creates the feature's files. It may append to the file `variables`,
    /// which is sourced before each compile.
    pub setup: &'static str,
    /// Shell commands that each make one change to the feature's files or variables.
    pub edits: &'static [&'static str],
}

/// Shell functions for the setups and edits. `put FILE LINE…` writes a file. `toggle FILE LINE…`
/// removes the file if it exists, and writes it otherwise.
pub const PRELUDE: &str = r#"
    put() { mkdir -p "$(dirname "$1")"; rm -rf "$1"; file=$1; shift; printf '%s\n' "$@" > "$file"; }
    toggle() { if [ -e "$1" ]; then rm -r "$1"; else put "$@"; fi; }
"#;

pub const MODES: &[&str] =
    &["-c", "-c", "-c", "-dc", "-c -t2", "-ptx", "-ptx", "-cubin", "-fatbin"];
pub const GPUS: &[&[u32]] = &[&[80], &[80], &[86], &[80, 86], &[80, 89], &[75, 90]];
pub const OPTIONS: &[&str] = &[
    "",
    "",
    "-O2",
    "-O2 -MD -MF out.d",
    "-MMD -MP -MT target -MF out.d",
    "-DNDEBUG -use_fast_math",
    "-lineinfo",
    "-G",
    "-g",
    "-Xcompiler -Wall,-Wextra",
];

/// Shell commands for the changes that apply to any program. `$N` is a random number.
pub const EVENTS: &[&str] = &[
    "sed -i \"2s|/ [0-9]*;|/ $N;|\" k.cu",
    "sed -i \"1s|$| $N|\" k.cu",
    "touch -d \"$N days ago\" k.cu",
    "echo \"int on_host_$(wc -l < k.cu)() { return $N; }\" >> k.cu",
    "echo \"export NVCC_APPEND_FLAGS='-maxrregcount=$N'\" >> variables",
    "echo \"export PTXAS_FLAGS=-O$((N % 4))\" >> variables",
];

/// The ways in which a compile goes wrong. `signal NAME` sends that signal to cudascout, and
/// `fault NAME` injects a fault from `faults.c`.
pub const MISHAPS: &[&str] = &[
    "signal KILL",
    "signal TERM",
    "fault short:ptxas",
    "fault short:ptxas",
    "fault short:cicc",
    "fault short:fatbinary",
    "fault kill:cicc",
    "fault crash:ptxas",
];

const NONE: Feature = Feature { name: "", code: "", flags: "", setup: ":", edits: &[] };

pub const FEATURES: &[Feature] = &[
    Feature {
        name: "a hash of the path",
        code: r#"constexpr __host__ __device__ unsigned site(const char *, const char *s) { return *s ? *s + 31 * site(s, s + 1) : 0; }
            __global__ void hashed(unsigned *p) { constexpr unsigned id = site(__func__, __FILE__); *p = id; }"#,
        ..NONE
    },
    Feature {
        name: "a header that can be hidden",
        code: "#include <sub/value.h>\n__global__ void valued(int *p) { *p = VALUE; }",
        flags: "-Ifirst -I\"$PWD/second\"",
        setup: "put second/sub/value.h \"#define VALUE $N\"",
        edits: &[
            "put second/sub/value.h \"#define VALUE $N\"",
            "cp -p second/sub/value.h old; echo \"#define VALUE $N\" > second/sub/value.h; touch -r old second/sub/value.h",
            "put second/sub/value.h '#warning old' \"#define VALUE $N\"",
            "toggle first/sub/value.h '#define VALUE 9'",
            "toggle first/sub/value.h '#include_next <sub/value.h>' '#define kernel renamed'",
            "rm -rf first; mkdir -p first/sub/value.h",
        ],
    },
    Feature {
        name: "a probe on two lines",
        code: "#if __has_include( \\\n\"continued.h\")\n__device__ int continued;\n#endif",
        edits: &["toggle continued.h"],
        ..NONE
    },
    Feature {
        name: "the path from a builtin",
        code: r#"struct Place { const char *file; static constexpr Place current(const char *file = __builtin_FILE()) { return {file}; } };
            void copy_place(char *to) { __builtin_strcpy(to, Place::current().file); }"#,
        flags: "-Xcompiler -O2",
        ..NONE
    },
    Feature {
        name: "a wrapper with a variable",
        code: "__global__ void wrapped(int *p) { *p = FROM_WRAPPER; }",
        flags: "-ccbin ./cxx",
        setup: "put cxx '#!/bin/sh' 'exec g++ $WRAPPER_FLAGS \"$@\"'; chmod +x cxx; echo 'export WRAPPER_FLAGS=-DFROM_WRAPPER=1' >> variables",
        edits: &["echo \"export WRAPPER_FLAGS=-DFROM_WRAPPER=$N\" >> variables"],
    },
    Feature {
        name: "private symbols",
        code: "namespace { __global__ void hidden(int *p) { *p = 1; } } void launch() { hidden<<<1, 1>>>(0); }",
        ..NONE
    },
    Feature {
        name: "a probe under another name",
        code: "#define HAVE __has_include\n#if HAVE(<aliased.h>)\n__device__ int aliased;\n#endif",
        flags: "-Iprobed",
        edits: &["toggle probed/aliased.h"],
        ..NONE
    },
    Feature {
        name: "the list of architectures",
        code: "#define ALL(x) __CUDA_ARCH_##x##__\n__device__ int gpus[] = {ALL(LIST)};",
        ..NONE
    },
    Feature {
        name: "a link to a folder of system headers",
        code: "#include <linked.h>\n__global__ void linked(int *p) { *p = LINKED; }",
        flags: "-isystem \"$PWD/current\"",
        setup: "for n in 100 101 102 103; do put v$n/linked.h \"#define LINKED $n\"; done; ln -s v100 current",
        edits: &[
            "ln -sfn v$N current",
            "echo \"int more_$(wc -l < current/linked.h);\" >> current/linked.h",
        ],
    },
    Feature {
        name: "an assertion",
        code: "#include <cassert>\n__global__ void checked(int *p) { assert(*p); }",
        ..NONE
    },
    Feature {
        name: "twins",
        code: "#include \"a/twin.h\"\n#include \"b/twin.h\"\n__device__ int twins = __COUNTER__;",
        setup: "put a/twin.h '#pragma once' 'static_assert(__COUNTER__ >= 0, \"\");'; mkdir b; cp -p a/twin.h b",
        edits: &["touch -d '1 day ago' b/twin.h", "touch -r a/twin.h b/twin.h", "echo >> b/twin.h"],
        ..NONE
    },
    Feature {
        name: "code for one architecture",
        code: "#if __CUDA_ARCH__ == 860\n__device__ int newer;\n#endif",
        ..NONE
    },
    Feature {
        name: "a stream that takes the path",
        code: r#"struct Log { template <int N> __device__ int operator<<(const char (&s)[N]) { return N + s[N - 8]; } };
            __global__ void logged(int *p) { *p = Log{} << __FILE__; }"#,
        ..NONE
    },
    Feature {
        name: "a quoted header",
        code: "#include \"quoted.h\"\n__global__ void quoted(int *p) { *p = QUOTED; }",
        flags: "-I far",
        setup: "put far/quoted.h \"#define QUOTED $N\"",
        edits: &[
            "toggle quoted.h '#define QUOTED 1'",
            "put far/quoted.h '#define QUOTED sizeof(__FILE__)'",
        ],
    },
    Feature {
        name: "a header that a macro names",
        code: "#define TEXT(x) #x\n#define HEADER(x) TEXT(x.h)\n#include HEADER(computed)\n__device__ int computed = COMPUTED;",
        flags: "-Iearly -Ilate",
        setup: "put late/computed.h '#define COMPUTED 1'",
        edits: &[
            "toggle early/computed.h '#define COMPUTED 2'",
            "toggle computed.h '#define COMPUTED 3'",
        ],
    },
    Feature {
        name: "a probe that a macro names",
        code: "#define WANTED \"wanted.h\"\n#if __has_include(WANTED)\n__device__ int wanted;\n#endif",
        edits: &["toggle wanted.h"],
        ..NONE
    },
    Feature {
        name: "an absolute include",
        code: "#include \"absolute.h\"\n__device__ int absolute = FIXED;",
        setup: "put fixed.h '#define FIXED 1'; put absolute.h \"#include \\\"$PWD/fixed.h\\\"\"",
        edits: &["put ../first/fixed.h \"#define FIXED $N\"", "put fixed.h \"#define FIXED $N\""],
        ..NONE
    },
    Feature {
        name: "a path in a macro",
        code: "__device__ char where[] = WHERE;",
        flags: "\"-DWHERE=\\\"$PWD\\\"\"",
        ..NONE
    },
    Feature {
        name: "a mapped path",
        code: "const char *mapped() { return __FILE__; }",
        flags: "-Xcompiler \"\\\"-ffile-prefix-map=$PWD=.\\\"\"",
        ..NONE
    },
    Feature {
        name: "a file of options",
        code: "__device__ int option = OPTION;",
        flags: "--options-file options",
        setup: "put options -DOPTION=1",
        edits: &["put options -DOPTION=$N"],
    },
    Feature {
        name: "a folder in a variable",
        code: "#include <listed.h>",
        setup: "put p/listed.h 'int p;'; put q/listed.h '__device__ int q;'; echo 'export CPATH=$PWD/p' >> variables",
        edits: &[
            "echo 'export CPATH=$PWD/q:$PWD/p' >> variables",
            "echo 'export CPATH=p' >> variables",
        ],
        ..NONE
    },
    Feature {
        name: "warnings",
        code: "__global__ void warns() { int unused; } int no_result(int unused) {} // A remark.",
        edits: &["sed -i \"s/A remark/& $N/\" k.cu"],
        ..NONE
    },
    Feature {
        name: "an error that comes and goes",
        code: "#include \"error.h\"",
        setup: "put error.h",
        edits: &[
            "put error.h",
            "put error.h '#if __CUDA_ARCH__ > 800' nonsense '#endif'",
            "put error.h '#error no'",
        ],
        ..NONE
    },
    Feature {
        name: "a file in the assembly",
        code: r#"asm(".data\n.inc" "bin \"data\"\n.text");"#,
        setup: "put data $N",
        edits: &["put data $N"],
        ..NONE
    },
    Feature {
        name: "a generated source",
        code: "#line 1 \"made.y\"\nint made(int unused) {}",
        setup: "put made.y 'the first line'",
        edits: &["put made.y \"the line number $N\"", "toggle made.y 'a new line'"],
        ..NONE
    },
    Feature {
        name: "a header before the source",
        code: "__device__ int before = BEFORE;",
        flags: "-include before.h -Ipre",
        setup: "put pre/before.h '#define BEFORE 1'",
        edits: &["toggle before.h '#define BEFORE 2'"],
    },
    Feature {
        name: "maths that differs by architecture",
        code: "__global__ void waves(float *p) { *p = sinpif(*p); }",
        ..NONE
    },
    Feature {
        name: "a static constructor",
        code: "static __device__ int own; __global__ void counts() { own++; }
            static struct Early { Early() { counts<<<1, 1>>>(); } } early;",
        ..NONE
    },
];
