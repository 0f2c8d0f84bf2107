//! Parses a command line of gcc or clang.

use std::ffi::OsString;
use std::path::Path;

use cudascout_base::System;

use super::{Call, Driver, RawArg, Role, host_flags};
use crate::uncached::Uncached;

/// The flags without a value that are recognised when gcc or clang is called directly, but not
/// after nvcc's `-Xcompiler`.
const SWITCHES: [(Role, &str); 3] = [
    (Role::Mode, "-c"),
    (Role::Depfile, "-MD -MMD -MP"),
    (Role::Query, "-E -S -M -MM -v -### -fsyntax-only --version --help -dumpversion -dumpmachine"),
];

/// The flags whose value is the rest of the argument (`-Idir`) or the next argument (`-I dir`). The
/// first name that matches wins.
const WITH_VALUES: [(Role, &str); 9] = [
    (Role::Unknown, "-include-pch -objc -object -opt-"),
    (Role::Output, "-o"),
    (Role::Language, "-x"),
    (Role::DepfilePath, "-MF"),
    (Role::DepfileTarget, "-MT -MQ"),
    (Role::IncludeFolder, "-I -iquote"),
    (Role::SystemFolder, "-isystem -idirafter"),
    (Role::PreInclude, "-include"),
    (Role::Plain, "-D -U -B -L -l -target -isysroot --sysroot --param"),
];

const EXTENSIONS: [&str; 7] = ["c", "cc", "cp", "cpp", "cxx", "c++", "C"];

impl Call {
    /// Parses the arguments of gcc or clang.
    pub(crate) fn read_for_host(args: &[OsString], system: &System) -> Self {
        let mut call = Self { driver: Driver::Host, args: args.to_vec(), ..Self::default() };
        let mut remaining = args.iter().map(|arg| arg.to_string_lossy().into_owned());
        while let Some(arg) = remaining.next() {
            let mut spelling = vec![arg];
            let (role, name, value) = classify(&spelling[0]);
            let (name, value) = (name.to_owned(), value.map(str::to_owned));
            spelling.extend(value.is_none().then(|| remaining.next()).flatten());
            let value = value.or(spelling.get(1).cloned()).unwrap_or_default();
            if value.contains('\n') {
                call.uncached_reason.get_or_insert(Uncached::Characters);
            }
            // `-x` applies only to the files after it, so one that follows the source is not
            // understood.
            let follows_source = role == Role::Language && call.has(Role::Source);
            let first_flag = call.flags.len();
            if follows_source {
                call.add(Role::Unknown, "-x", "");
            } else {
                call.add(role, &name, &value);
            }
            let flags = first_flag..call.flags.len();
            call.raw_args.push(RawArg { role, spelling, flags, is_on_command_line: true });
        }
        call.check_environment_and_encoding(system);
        if !call.has_c_or_cxx_source() {
            call.uncached_reason.get_or_insert(Uncached::Language);
        }
        call
    }

    fn has_c_or_cxx_source(&self) -> bool {
        match self.values(Role::Language).last() {
            Some(language) => ["c", "c++"].contains(&language),
            None => has_c_or_cxx_extension(self.source()),
        }
    }
}

pub fn has_c_or_cxx_extension(source: &Path) -> bool {
    source.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known))
}

/// Returns an argument's role, flag name and value. If the value is `None`, it is the next
/// argument.
fn classify(arg: &str) -> (Role, &str, Option<&str>) {
    let rows = |table: &'static [(Role, &str)]| {
        table.iter().flat_map(|(role, names)| names.split(' ').map(|name| (*role, name)))
    };
    if arg.starts_with('@') {
        (Role::Unknown, arg, Some(""))
    } else if arg == "-" || !arg.starts_with('-') {
        (Role::Source, "", Some(arg))
    } else if let Some((role, _)) = rows(&SWITCHES).find(|(_, name)| *name == arg) {
        (role, &arg[1..], Some(""))
    } else if let Some((role, name)) = rows(&WITH_VALUES).find(|(_, name)| arg.starts_with(name)) {
        let rest = &arg[name.len()..];
        match role {
            Role::Unknown => (role, arg, Some("")),
            _ => (role, &name[1..], (!rest.is_empty()).then_some(rest)),
        }
    } else {
        let (role, name, value) = host_flags::classify(arg);
        (role, name, Some(value))
    }
}

#[cfg(test)]
mod tests {
    use cudascout_testkit::Machine;

    use super::*;

    fn read(line: &str) -> Call {
        let args = Vec::from_iter(line.split(' ').map(OsString::from));
        Call::read_for_host(&args, &Machine::linux().system())
    }

    #[test]
    fn the_lines_of_cmake_setuptools_and_cc_are_understood() {
        for line in [
            "-DA -isystem /i -O3 -std=gnu++17 -fPIC -MD -MT k.o -MF k.o.d -o k.o -c k.cpp",
            "-pthread -B /compat -g -fwrapv -Wp,-D_FORTIFY_SOURCE=2 -I/i -c k.cpp -ok.o",
            "-ffunction-sections -gdwarf-4 --target=x86_64-linux-gnu -x c++ -o k.o -c k.cpp",
        ] {
            let call = read(line);
            assert_eq!(call.check(), Ok(()), "{line}");
            assert_eq!((call.source(), &*call.output()), ("k.cpp".as_ref(), "k.o".as_ref()));
        }
    }

    #[test]
    fn what_reads_or_writes_other_files_is_not() {
        let flag = |name: &str| Uncached::Flag(name.to_owned());
        for (line, reason) in [
            ("k.cpp --coverage", flag("--coverage")),
            ("k.cpp -fmodules-ts", flag("-fmodules-ts")),
            ("k.cpp @k.modmap", flag("@k.modmap")),
            ("k.cpp -include-pch a.pch", flag("-include-pch")),
            ("k.cpp -Wp,-MD,k.d", flag("-Wp,-MD,k.d")),
            ("k.c -x c++", flag("-x")),
            ("-x c++-header k.cpp", Uncached::Language),
            ("k.S", Uncached::Language),
        ] {
            assert_eq!(read(&format!("-c {line}")).check(), Err(reason), "{line}");
        }
    }
}
