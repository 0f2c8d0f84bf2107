//! What is known of a result before compiling it.

use std::path::Path;

use cudascout_base::files;
use cudascout_store::Digest;

use super::roots::Roots;
use crate::call::{Call, Role};

const SOURCE: &str = "the source";
const FLAGS: &str = "the flags";
const ARCHITECTURES: &str = "the architectures";

/// Everything but the headers that decides an output.
#[derive(PartialEq)]
pub struct Key {
    /// The source and the kind of output, which stay the same from build to build.
    pub subject: String,
    /// Each part's hash, by what a user would call it.
    pub parts: Vec<(&'static str, String)>,
}

impl Key {
    /// `tools` are the hashes of the compilers and their variables, and `sources` the contents of
    /// what is compiled or linked.
    pub fn of(
        call: &Call,
        roots: &Roots,
        tools: Vec<(&'static str, String)>,
        sources: &[Vec<u8>],
    ) -> Self {
        let (mut flags, mut architectures) = (Digest::default(), Digest::default());
        for flag in &call.flags {
            match flag.role {
                // Where a result goes, and how fast it is made, do not change it.
                Role::Output | Role::OutputFolder | Role::RuleFile | Role::RuleTarget => {}
                Role::Threads | Role::OptionsFile => {}
                Role::Architecture => {
                    architectures = architectures.text(&flag.name).text(&flag.value);
                }
                // The Make rule names such a folder's headers by their real paths.
                Role::SystemFolder => {
                    let real = files::real_or_same(flag.value.as_ref());
                    flags = flags.text(&flag.name).text(roots.hide(&flag.value));
                    flags = flags.text(if flag.value.starts_with('/') {
                        roots.hide(&real.to_string_lossy())
                    } else {
                        String::new()
                    });
                }
                _ => flags = flags.text(&flag.name).text(roots.hide(&flag.value)),
            }
        }
        let contents = sources.iter().fold(Digest::default(), |digest, bytes| digest.bytes(bytes));
        let mut parts = vec![(SOURCE, contents.hex())];
        parts.extend(tools);
        parts.extend([(FLAGS, flags.hex()), (ARCHITECTURES, architectures.hex())]);
        Self { subject: subject(call.source(), &call.output()), parts }
    }

    pub(super) fn whole(&self) -> Digest {
        self.without(&[])
    }

    pub fn without_architectures(&self) -> Digest {
        self.without(&[ARCHITECTURES])
    }

    /// The compilers and their variables alone.
    pub fn tools(&self) -> Digest {
        self.without(&[SOURCE, FLAGS, ARCHITECTURES])
    }

    fn without(&self, names: &[&str]) -> Digest {
        let kept = self.parts.iter().filter(|(name, _)| !names.contains(name));
        kept.fold(Digest::default(), |digest, (_, part)| digest.text(part))
    }
}

/// What a source's time and last key are noted under.
pub fn subject(source: &Path, output: &Path) -> String {
    format!("{:?} {:?}", files::absolute(source), output.file_name())
}

#[cfg(test)]
mod tests {
    use cudascout_base::distinct;
    use cudascout_testkit::Machine;

    use super::*;

    fn key(line: &str, source: &str) -> Key {
        let (words, system): (Vec<_>, _) =
            (line.split(' ').map(Into::into).collect(), Machine::linux().system());
        let call = Call::read(&words, &system);
        let roots = Roots::of(&call, Path::new("/cuda/bin/nvcc"), &system);
        Key::of(&call, &roots, Vec::new(), &[source.into()])
    }

    #[test]
    fn each_flag_and_their_order_count() {
        let lines = ["-DA -UA", "-UA -DA", "-DA-UA", "-DA -UA -arch=sm_80", "-Ia", "-Ib", "-MD"];
        let keys = lines.map(|flags| key(&format!("-c k.cu {flags}"), "").whole().hex());
        assert_eq!(distinct(keys).len(), lines.len());
    }

    #[test]
    fn the_folder_the_output_and_the_spelling_do_not() {
        let first = key("-c /a/k.cu -I/a/inc -o a.o -MD -MF a.d", "");
        assert_eq!(
            first.whole().hex(),
            key("-c /b/k.cu -I /b/inc -o b.o -MD -t4", "").whole().hex()
        );
    }

    #[test]
    fn an_edit_keeps_the_subject_and_changes_only_its_own_part() {
        let [before, after] = ["", "edited"].map(|source| key("-c k.cu", source));
        let changed = before.parts.iter().zip(&after.parts).filter(|(old, new)| old != new);
        assert_eq!(changed.map(|((name, _), _)| *name).collect::<Vec<_>>(), ["the source"]);
        assert_eq!(before.subject, after.subject);
    }
}
