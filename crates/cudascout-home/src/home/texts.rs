//! The contents of the small text files, such as `version.json`, that cudascout writes in a
//! generated `CUDA_HOME`.

pub fn version_txt(version: &str) -> String {
    format!("CUDA Version {version}\n")
}

pub fn version_json(version: &str) -> String {
    format!("{{\"cuda\": {{\"name\": \"CUDA SDK\", \"version\": \"{version}\"}}}}\n")
}

/// Returns the pkg-config file for a library. Its paths are relative to the file itself, so none
/// needs escaping.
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
