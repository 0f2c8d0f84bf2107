//! The gcc and clang flags whose effects are known.

use super::flags::Role;

/// The `-f` flags that read and write no files. Each name may follow `-f` or `-fno-`, and may be
/// followed by `=VALUE`.
const FEATURES: &str = "PIC pic PIE pie plt common builtin exceptions rtti permissive openmp \
    openmp-simd visibility visibility-inlines-hidden semantic-interposition gnu-unique \
    strict-aliasing strict-overflow wrapv signed-char unsigned-char char8_t concepts coroutines \
    aligned-new sized-deallocation threadsafe-statics abi-version omit-frame-pointer \
    unwind-tables asynchronous-unwind-tables function-sections data-sections merge-constants \
    stack-protector stack-protector-strong stack-protector-all stack-clash-protection \
    cf-protection fast-math math-errno trapping-math finite-math-only fp-contract unroll-loops \
    tree-vectorize inline inline-functions diagnostics-color diagnostics-show-option \
    color-diagnostics message-length max-errors template-depth template-backtrace-limit \
    constexpr-depth constexpr-steps constexpr-ops-limit random-seed \
    canonical-system-headers var-tracking var-tracking-assignments trivial-auto-var-init \
    strict-enums delete-null-pointer-checks signed-zeros rounding-math associative-math \
    reciprocal-math unsafe-math-optimizations excess-precision cx-limited-range cxx-exceptions \
    gnu-keywords gnu89-inline ms-extensions operator-names short-enums short-wchar tls-model \
    ident stack-check vectorize slp-vectorize tree-slp-vectorize \
    align-functions align-loops align-jumps optimize-sibling-calls elide-constructors \
    use-cxa-atexit lifetime-dse devirtualize canonical-prefixes \
    dollars-in-identifiers diagnostics-urls diagnostics-show-caret show-column error-limit \
    bracket-depth constexpr-loop-limit freestanding hosted trapv eliminate-unused-debug-types \
    debug-types-section standalone-debug limit-debug-info addrsig use-ld implicit-templates \
    zero-call-used-regs strict-flex-arrays pch-instantiate-templates";

/// What each gcc and clang flag means to the cache, by the flag's prefix. The first prefix that
/// matches wins.
const PREFIXES: [(Role, &str); 9] = [
    (Role::Unknown, "-Wp, -Wa, -include-pch -mllvm -gcc -gen -gmodules -fsanitize- -gsplit-dwarf="),
    (Role::SplitDebug, "-gsplit-dwarf"),
    (Role::IncludeFolder, "-I -iquote"),
    (Role::SystemFolder, "-isystem -idirafter"),
    (Role::PreInclude, "-include"),
    (Role::PrefixMap, "-ffile-prefix-map= -fmacro-prefix-map= -fdebug-prefix-map="),
    (Role::HostDebug, "-g -flto -ffat-lto-objects -fno-fat-lto-objects -fsanitize="),
    (
        Role::Plain,
        "-W -O -m -D -U -B -std= --std= -stdlib= -pthread -pedantic -pipe -rdynamic -shared \
         -static -ansi -nostdinc -fno-lto --sysroot= --target= --param= -no-canonical-prefixes \
         -Qunused-arguments",
    ),
    (Role::Plain, "/MD /MT /O /W /wd /we /EH /Zc: /std: /D /bigobj /utf-8 /permissive /nologo"),
];

/// Returns the role, name and value of a gcc or clang flag.
pub fn classify(arg: &str) -> (Role, &str, &str) {
    let feature = arg.strip_prefix("-fno-").or(arg.strip_prefix("-f"));
    let feature = feature.and_then(|feature| feature.split('=').next());
    if ["-w", "-Wa,--noexecstack"].contains(&arg)
        || FEATURES.split(' ').any(|known| Some(known) == feature)
    {
        return (Role::Plain, "", arg);
    }
    // Linux distributions define `_FORTIFY_SOURCE` with `-Wp,-D_FORTIFY_SOURCE=2`.
    let is_macro = |part: &str| part.starts_with("-D") || part.starts_with("-U");
    if arg.strip_prefix("-Wp,").is_some_and(|parts| parts.split(',').all(is_macro)) {
        return (Role::Plain, "", arg);
    }
    let mut prefixes = PREFIXES
        .iter()
        .flat_map(|(role, prefixes)| prefixes.split(' ').map(|prefix| (*role, prefix)));
    match prefixes.find(|(_, prefix)| arg.starts_with(prefix)) {
        None | Some((Role::Unknown, _)) => (Role::Unknown, arg, ""),
        Some((role, prefix)) => (role, prefix, &arg[prefix.len()..]),
    }
}

/// Returns whether a host compiler argument makes it record file names, as `-g` and sanitizers do.
pub fn asks_for_debug_information(arg: &str) -> bool {
    matches!(classify(arg).0, Role::HostDebug | Role::SplitDebug)
}
