//! The nvcc flags whose effects are known. A call with any other flag is not cached.

/// What a compiler flag means to the cache.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A flag that names no file, such as `-O3`. Only its spelling goes into the cache key.
    Plain,
    /// A flag that selects the kind of output, such as `-c` or `-ptx`.
    Mode,
    /// A flag that makes the compiler print something instead of compiling, such as `--version`.
    Query,
    /// An input file: a source to compile, or an object to link.
    Source,
    /// `-x`, which sets the language of the sources.
    Language,
    /// `-o`, which names the output file.
    Output,
    /// `-odir`, which names the folder for the output file.
    OutputFolder,
    /// `-arch`, `-code` or `-gencode`, which select the GPU architectures.
    Architecture,
    /// A folder on the include path, as with `-I`.
    IncludeFolder,
    /// A folder of system headers, as with `-isystem`. gcc may resolve symlinks in their paths.
    SystemFolder,
    /// A header to include before the source.
    PreInclude,
    /// `-ffile-prefix-map=OLD=NEW` and the like.
    PrefixMap,
    /// `-ccbin`, which names the host compiler.
    HostCompiler,
    /// `--options-file`, which names a file with more flags.
    OptionsFile,
    /// A flag that records source paths in the host code, such as `-g` or `-fsanitize=`.
    HostDebug,
    /// A flag that records source paths in the GPU code, such as `-G` or `-lineinfo`.
    DeviceDebug,
    /// A flag that asks for a dependency file, such as `-MD`.
    Depfile,
    /// `-MF`, which gives the path of the dependency file.
    DepfilePath,
    /// `-MT`, which gives the target of the Make rule in the dependency file.
    DepfileTarget,
    /// `--threads`, which limits how many of nvcc's subprocesses run at once.
    Threads,
    /// `-Xcompiler`, whose value is a list of flags for the host compiler.
    ForHost,
    /// A flag such as `-Xptxas`, whose value is a list of flags for one of nvcc's own programs.
    ForTool,
    /// `-gsplit-dwarf`, for which the host compiler writes a `.dwo` file beside the object.
    SplitDebug,
    /// A flag that may read or write files that the cache does not know about.
    Unknown,
}

impl Role {
    /// Returns whether the flag's value is a path that the cache opens or writes into a dependency
    /// file.
    pub(crate) fn has_path(self) -> bool {
        use Role::{
            DepfilePath, DepfileTarget, IncludeFolder, Output, OutputFolder, PreInclude, PrefixMap,
            Source, SystemFolder,
        };
        [
            Source,
            Output,
            OutputFolder,
            IncludeFolder,
            SystemFolder,
            PreInclude,
            PrefixMap,
            DepfilePath,
            DepfileTarget,
        ]
        .contains(&self)
    }
}

/// The nvcc flags that take no value, by role. Names are separated by spaces and have no dashes.
const SWITCHES: [(Role, &str); 6] = [
    (
        Role::Mode,
        "c compile dc device-c dw device-w ptx cubin fatbin optix-ir ltoir dlink device-link",
    ),
    (
        Role::Query,
        "E preprocess M MM generate-dependencies dryrun V version h help list-gpu-code \
         list-gpu-arch code-ls arch-ls",
    ),
    (Role::HostDebug, "g debug"),
    (Role::DeviceDebug, "G device-debug lineinfo generate-line-info"),
    (
        Role::Depfile,
        "MD generate-dependencies-with-compile MMD generate-nonsystem-dependencies-with-compile \
         MP generate-dependency-targets",
    ),
    (
        Role::Plain,
        "expt-relaxed-constexpr expt-extended-lambda extended-lambda use_fast_math shared \
         forward-unknown-to-host-compiler forward-unknown-to-host-linker forward-unknown-opts \
         allow-unsupported-compiler w disable-warnings restrict extra-device-vectorization \
         res-usage resource-usage no-compress noeh no-exceptions dlto dlink-time-opt \
         nohdinitlist no-host-device-initializer-list nohdmoveforward no-host-device-move-forward \
         err-no display-error-number no-err-no no-display-error-number ewp \
         extensible-whole-program keep-device-functions Wno-deprecated-gpu-targets \
         Wno-deprecated-declarations Wreorder Wdefault-stream-launch Wmissing-launch-bounds \
         Wext-lambda-captures-this src-in-ptx source-in-ptx prune concat skip-ptx-semantics-check \
         link jobserver",
    ),
];

/// The nvcc flags that take a value, by role. Names are separated by spaces and have no dashes.
const WITH_VALUES: [(Role, &str); 15] = [
    (Role::OutputFolder, "odir output-directory"),
    (Role::Output, "o output-file"),
    (Role::Language, "x"),
    (Role::Architecture, "arch gpu-architecture code gpu-code gencode generate-code"),
    (Role::IncludeFolder, "I include-path"),
    (Role::SystemFolder, "isystem system-include"),
    (Role::PreInclude, "include pre-include"),
    (Role::HostCompiler, "ccbin compiler-bindir"),
    (Role::OptionsFile, "optf options-file"),
    (Role::DepfilePath, "MF dependency-output"),
    (Role::DepfileTarget, "MT dependency-target-name"),
    (Role::Threads, "t threads"),
    (Role::ForHost, "Xcompiler compiler-options"),
    (Role::ForTool, "Xptxas ptxas-options Xcudafe cudafe-options Xfatbin fatbin-options"),
    (
        Role::Plain,
        "D define-macro U undefine-macro O optimize std m machine l library L library-path \
         cudart cudadevrt Xlinker linker-options Xnvlink nvlink-options rdc \
         relocatable-device-code default-stream maxrregcount ftz prec-div prec-sqrt fmad dopt \
         Werror diag-error diag-suppress diag-warn compress-mode Ofc Ofast-compile split-compile \
         ftemplate-depth ftemplate-backtrace-limit static-global-template-stub jtd \
         jump-table-density device-entity-has-hidden-visibility brief-diag brief-diagnostics \
         target-dir target-directory frandom-seed device-stack-protector split-compile-extended",
    ),
];

/// The one-letter flags whose value may follow without a separator, as in `-O3`.
const JOINED_VALUE_FLAGS: &str = "IDUOLlt";

/// The prefixes of the ptxas, cudafe++ and fatbinary flags that are known to name no file.
const PLAIN_TOOL_FLAG_PREFIXES: &str = "O v w W dlcm dscm def-load-cache def-store-cache \
    maxrregcount fmad register-usage-level regUsageLevel allow-expensive-optimizations opt-level \
    suppress- disable-warnings diag_ display_error_number promote_warnings compress";

/// How nvcc interprets one command-line argument.
pub enum ArgKind<'a> {
    /// A flag that takes no value, such as `-c`.
    Switch(Role),
    /// A flag that takes a value, or an input file. If `value` is `None`, the value is the next
    /// argument.
    WithValue { role: Role, name: &'a str, value: Option<&'a str> },
    /// A flag that is not in the tables. nvcc may reject it or forward it to the host compiler.
    Unrecognised,
}

/// Returns how nvcc interprets `arg`.
pub fn classify(arg: &str) -> ArgKind<'_> {
    if arg == "-" || !arg.starts_with('-') {
        return ArgKind::WithValue { role: Role::Source, name: "", value: Some(arg) };
    }
    let role_in = |table: &[(Role, &str)], name: &str| {
        let mut rows =
            table.iter().filter(|(_, names)| names.split(' ').any(|known| known == name));
        rows.next().map(|(role, _)| *role)
    };
    let bare = arg.trim_start_matches('-');
    let (name, value) = bare.split_once('=').map_or((bare, None), |(n, value)| (n, Some(value)));
    if let Some(role) = role_in(&SWITCHES, bare) {
        return ArgKind::Switch(role);
    }
    if let Some(role) = role_in(&WITH_VALUES, name) {
        return ArgKind::WithValue { role, name, value };
    }
    // `-time` and `-lib` are flags of their own, and not `-t ime` or `-l ib`.
    let is_joined = |(letter, value): &(&str, &str)| match *letter {
        "t" | "O" => value.parse::<u32>().is_ok(),
        "l" => !["ib", "ink", "dir", "to", "toir"].contains(value),
        _ => JOINED_VALUE_FLAGS.contains(letter),
    };
    let joined = arg[1..].split_at_checked(1).filter(is_joined);
    match joined.and_then(|(name, value)| Some((role_in(&WITH_VALUES, name)?, name, value))) {
        Some((role, name, value)) => ArgKind::WithValue { role, name, value: Some(value) },
        None => ArgKind::Unrecognised,
    }
}

/// Returns whether an argument for ptxas, cudafe++ or fatbinary is known to name no file.
pub fn is_plain_for_tools(arg: &str) -> bool {
    let bare = arg.trim_start_matches('-');
    let is_known =
        bare == arg || PLAIN_TOOL_FLAG_PREFIXES.split(' ').any(|prefix| bare.starts_with(prefix));
    is_known && bare.chars().all(|c| c.is_ascii_alphanumeric() || "_-=".contains(c))
}
