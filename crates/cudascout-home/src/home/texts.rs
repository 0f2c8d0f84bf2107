//! The small text files of a home.

use cudascout_base::{Version, storage};

pub fn version_txt(version: &str) -> String {
    format!("CUDA Version {version}\n")
}

pub fn version_json(version: &str) -> String {
    format!("{{\"cuda\": {{\"name\": \"CUDA SDK\", \"version\": \"{version}\"}}}}\n")
}

/// It names no path of its own, so no path needs escaping in it.
pub fn pkg_config(library: &str, subfolder: &str, version: &str) -> String {
    format!(
        "cudaroot=${{pcfiledir}}/../..\n\
         libdir=${{cudaroot}}/lib64{subfolder}\n\
         includedir=${{cudaroot}}/include\n\n\
         Name: {library}\n\
         Description: NVIDIA's {library} library\n\
         Version: {version}\n\
         Libs: -L${{libdir}} -l{library}\n\
         Cflags: -I${{includedir}}\n"
    )
}

/// A migration: whether an earlier release, which kept no digests, would have written exactly this text.
pub fn is_from_earlier_release(text: &str) -> bool {
    let after =
        |start: &str| text.lines().find_map(|line| line.strip_prefix(start)).unwrap_or_default();
    let version = Version::within(text).map(|version| version.to_string()).unwrap_or_default();
    let cached_nvcc = format!(
        "#!/bin/sh\n\
         # Made by cudascout. Under `cudascout run --cache` it goes through the cache; elsewhere it is nvcc.\n\
         set -- '{}/bin/nvcc' \"$@\"\n\
         eval \"exec $CUDASCOUT_WRAPPER\" '\"$@\"'\n",
        after("set -- '").trim_end_matches("/bin/nvcc' \"$@\"")
    );
    let program = after("exec ").trim_end_matches(" \"$@\"");
    let is_one_word = shlex::split(program).is_some_and(|words| words.len() == 1);
    let pkg_configs =
        ["", "/stubs"].map(|subfolder| pkg_config(after("Name: "), subfolder, after("Version: ")));
    pkg_configs
        .into_iter()
        .chain([version_txt(&version), version_json(&version), cached_nvcc])
        .any(|own| own == text)
        || is_one_word && storage::script_for(program) == text
}
