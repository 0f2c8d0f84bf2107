//! Writing `cudascout.lock`, with one package on each line so that its changes are easy to review.

use std::fmt::Write;
use std::path::Path;

use cudascout_base::Result;
use cudascout_engine::{ExactPackage, Lock, LockedPlatform};
use cudascout_store::disk;

pub fn write(file: &Path, lock: &Lock) -> Result<()> {
    let list = |items: &mut dyn Iterator<Item = &str>| {
        Vec::from_iter(items.map(|item| format!("\"{item}\""))).join(", ")
    };
    let mut text = format!(
        "# Written by `cudascout install`. Commit it, and do not edit it.\n\
         version = {}\ncuda = \"{}\"\nneed = [{}]\n",
        lock.format(),
        lock.cuda,
        list(&mut lock.needs.to_strings().iter().map(String::as_str)),
    );
    for LockedPlatform { platform, wheels, conda, gcc } in &lock.platforms {
        _ = writeln!(text, "\n[platform.{platform}]");
        for (key, packages) in [("wheels", wheels), ("conda", conda), ("gcc", gcc)]
            .iter()
            .filter(|(_, list)| !list.is_empty())
        {
            _ = writeln!(text, "{key} = [");
            for ExactPackage { name, version, build, subdir, format, sha256 } in *packages {
                let fields = [
                    ("name", name),
                    ("version", version),
                    ("build", build),
                    ("subdir", subdir),
                    ("format", format),
                ];
                let fields = fields.iter().filter(|(_, value)| !value.is_empty());
                let fields =
                    String::from_iter(fields.map(|(key, value)| format!("{key} = \"{value}\", ")));
                let hashes = list(&mut sha256.iter().map(String::as_str));
                let hashes = if sha256.len() == 1 { hashes } else { format!("[{hashes}]") };
                _ = writeln!(text, "    {{ {fields}sha256 = {hashes} }},");
            }
            text += "]\n";
        }
    }
    disk::replace_users_file(file, text.as_bytes())
}
