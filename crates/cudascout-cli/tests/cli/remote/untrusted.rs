//! Tests that data from a remote cache is treated as untrusted. They forge entries that have valid
//! checksums.

use std::fs;
use std::path::Path;

use cudascout_action::remote::frames;
use cudascout_action::{Digest, Entry, Fact, ProbeCommand};
use cudascout_testkit::{Run, assert_says, files_below, scratch};

use super::{Account, in_folder};

/// Applies `change` to the single entry of each index in a remote folder, and updates the checksum.
fn forge(remote: &Path, change: impl Fn(&mut Entry)) {
    for path in files_below(&remote.join("cudascout-v1/ac")) {
        let unpacked = zstd::decode_all(&fs::read(&path).unwrap()[64..]).unwrap();
        let parts = frames::read(&mut &*unpacked, u64::MAX).unwrap();
        let (mut entry, mut framed) = (Entry::decode(&parts[1]).unwrap(), Vec::new());
        change(&mut entry);
        frames::write(&mut framed, &[&parts[0], &entry.encode()]).unwrap();
        let packed = zstd::encode_all(&*framed, 1).unwrap();
        fs::write(path, [Digest::of(&packed).to_string().as_bytes(), &packed].concat()).unwrap();
    }
}

mod pip {
    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn a_forged_entry_starts_no_program_and_writes_no_other_file() {
        let elsewhere = scratch();
        let planted = elsewhere.path().join("planted").display().to_string();
        let command = vec!["touch".to_owned(), planted.clone()];
        let probe = ProbeCommand {
            command,
            first_on_path: Vec::new(),
            unset: Vec::new(),
            ignored: Vec::new(),
        };
        type Forgery<'a> = &'a dyn Fn(&mut Entry);
        let forgeries: [(Forgery<'_>, u64); 7] = [
            (&|_| {}, 1),
            (&|entry| entry.milliseconds = u64::MAX, 1),
            (&|entry| _ = entry.outputs.insert(planted.clone(), entry.outputs["output"]), 1),
            (&|entry| entry.facts.push(Fact::Prints(probe.clone(), Digest::of(""))), 0),
            (&|entry| entry.key = Digest::of("another key"), 0),
            (&|entry| entry.outputs.clear(), 0),
            (&|entry| _ = entry.outputs.insert("output".to_owned(), Digest::of("no such blob")), 0),
        ];
        let (mut writer, mut reader) =
            (Account::new(Vec::new()).writing(), Account::new(Vec::new()));
        for (forgery, hits) in forgeries {
            let folder = scratch();
            writer.variables.extend(in_folder(folder.path()));
            reader.variables.extend(in_folder(folder.path()));
            writer.run("", "compile 0");
            forge(folder.path(), forgery);
            Run::ok(&mut reader.cudascout("cache clean"));
            reader.run("", "rm -f 0.o; compile 0");
            assert_eq!(reader.take_counts(["remote_hits"]), [hits]);
            assert_eq!(files_below(elsewhere.path()).len(), 0);
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_result_for_another_processor_is_not_served() {
        let (folder, script) = (scratch(), "cc -march=native -c 0.c");
        Account::new(in_folder(folder.path())).writing().run("", script);
        let hits = || {
            let reader = Account::new(in_folder(folder.path()));
            reader.run("", script);
            reader.take_counts(["remote_hits"])
        };
        assert_eq!(hits(), [1]);
        // Simulate another processor, on which gcc would expand `-march=native` differently.
        forge(folder.path(), |entry| {
            for fact in &mut entry.facts {
                if let Fact::Prints(_, answer) = fact {
                    *answer = Digest::of("-march=another");
                }
            }
        });
        assert_eq!(hits(), [0]);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn verify_catches_a_wrong_result_and_a_new_prefix_leaves_it_behind() {
        let folder = scratch();
        let [old, new] = ["old", "new"].map(|name| folder.path().join(name));
        let writer = Account::new(in_folder(&old)).writing();
        writer.run("", "echo 'enum { SHARED = 666 };' >shared.h; compile 0");
        forge(&old, |entry| entry.facts.clear());

        let reader = Account::new(in_folder(&old));
        let verified = Run::of(reader.cudascout("run -- cc -c 0.c").env("CUDASCOUT_VERIFY", "1"));
        assert_says(&verified.stderr, "differ for 0.c, in the output");
        assert_says(&verified.stderr, "a new prefix or instance name");
        assert_eq!(reader.take_counts(["remote_hits"]), [1]);

        // The local cache now has a copy of the wrong result. With a new remote URL, that copy is
        // neither used nor uploaded.
        let mut reader = reader.writing();
        reader.variables.extend(in_folder(&new));
        reader.run("", "compile 0");
        assert_eq!(reader.take_counts(["hits", "misses"]), [0, 1]);
        let colleague = Account::new(in_folder(&new));
        colleague.run("", "compile 0");
        assert_eq!(colleague.take_counts(["remote_hits"]), [1]);
    }
}
