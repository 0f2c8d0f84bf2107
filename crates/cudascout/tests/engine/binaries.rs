//! Checks cudascout's parsers of ELF files, PE files and static libraries on real binaries, against
//! the `object` crate.

mod pip {
    use std::path::Path;

    use cudascout_binary::{Binary, check_archive};
    use cudascout_testkit::files_below;
    use cudascout_testkit::fixtures::{ARM_13, WHEELS_BOTH, WINDOWS_12, WINDOWS_13};
    use object::{Object, ObjectSection, ObjectSymbol};

    fn agree(path: &Path) {
        let (ours, bytes) = (Binary::open(path).unwrap(), std::fs::read(path).unwrap());
        let theirs = object::File::parse(&*bytes).unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();

        let (mut imports, mut exports) = (Vec::new(), Vec::new());
        for import in theirs.imports().unwrap().map(Result::unwrap).filter(|i| !i.is_weak()) {
            if let object::NameOrOrdinal::Name(name) = import.name() {
                imports.push((text(name), text(import.library())));
            }
        }
        if theirs.format() == object::BinaryFormat::Elf {
            let defined = theirs.dynamic_symbols().filter(|s| !s.is_undefined() && !s.is_local());
            exports.extend(defined.map(|symbol| symbol.name().unwrap().to_owned()));
        } else {
            let names = theirs.exports().unwrap().map(Result::unwrap).filter_map(|export| {
                match export.name() {
                    object::NameOrOrdinal::Name(name) => Some(text(name)),
                    _ => None,
                }
            });
            exports.extend(names);
        }

        let found = ours.imports().unwrap().into_iter();
        let found: Vec<_> = found.map(|i| (i.name, i.library.unwrap_or_default())).collect();
        assert_eq!(found, imports, "{path:?}");
        let needed = ours.links().unwrap().needed;
        assert!(
            imports.iter().all(|(_, from)| from.is_empty() || needed.contains(from)),
            "{path:?}"
        );
        let mut found: Vec<_> = ours.exports().unwrap().iter().map(|name| text(name)).collect();
        found.sort();
        exports.sort();
        assert_eq!(found, exports, "{path:?}");
        let (start, size) = theirs.section_by_name(".text").unwrap().file_range().unwrap();
        assert_eq!(ours.section(".text"), Some(start..start + size), "{path:?}");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn real_binaries_read_as_the_object_crate_reads_them() {
        let (mut binaries, mut archives) = (0, 0);
        for (folder, platform) in [
            (WHEELS_BOTH.site_packages(), "linux-x86_64"),
            (ARM_13.prefix(), "linux-aarch64"),
            (WINDOWS_12.prefix(), "windows-x86_64"),
            (WINDOWS_13.prefix(), "windows-x86_64"),
        ] {
            for path in files_below(&folder.join("nvidia")) {
                let name = path.file_name().unwrap().to_str().unwrap();
                if name.contains(".so") || name.ends_with(".dll") || name.ends_with(".exe") {
                    agree(&path);
                    binaries += 1;
                } else if name.contains("cudadevrt") || name.contains("cudart_static") {
                    assert_eq!(check_archive(&path, platform.parse().unwrap()), Ok(()), "{path:?}");
                    assert!(
                        check_archive(&path, "windows-arm64".parse().unwrap()).is_err(),
                        "{path:?}"
                    );
                    archives += 1;
                }
            }
        }
        assert!(binaries > 25 && archives > 5, "{binaries} binaries, {archives} archives");
    }
}
