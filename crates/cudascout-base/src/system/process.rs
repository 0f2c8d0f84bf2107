//! What the operating system says about this process.

pub use imp::{is_privileged, loaded_modules};

#[cfg(target_os = "linux")]
mod imp {
    use std::ffi::{CStr, OsStr, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;
    use std::path::PathBuf;

    /// Returns whether the process runs set-uid or with added capabilities, and so cannot trust the
    /// user who started it.
    pub fn is_privileged() -> bool {
        // SAFETY: `getauxval` takes any key, and only reads what the kernel gave the process.
        unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
    }

    /// Returns the paths of the shared libraries in the process, in load order.
    pub fn loaded_modules() -> Vec<PathBuf> {
        unsafe extern "C" fn collect(
            module: *mut libc::dl_phdr_info,
            _size: usize,
            modules: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader passes a valid record, and `modules` is the vector below, which
            // nothing else touches during the call.
            let (name, modules) =
                unsafe { ((*module).dlpi_name, &mut *modules.cast::<Vec<PathBuf>>()) };
            if !name.is_null() {
                // SAFETY: a module's name is a C string that lives as long as the callback.
                let name = unsafe { CStr::from_ptr(name) };
                modules.push(OsStr::from_bytes(name.to_bytes()).into());
            }
            0
        }

        let mut modules = Vec::<PathBuf>::new();
        // SAFETY: `collect` has the signature that the loader calls, and gets the type it expects.
        unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut modules).cast()) };
        modules
    }
}

#[cfg(windows)]
mod imp {
    use std::ffi::{OsString, c_void};
    use std::os::windows::ffi::OsStringExt;
    use std::path::PathBuf;
    use std::ptr::null_mut;

    type Handle = *mut c_void;
    windows_link::link!("kernel32.dll" "system" fn GetCurrentProcess() -> Handle);
    windows_link::link!("kernel32.dll" "system" fn K32EnumProcessModules(process: Handle, modules: *mut Handle, bytes: u32, needed: *mut u32) -> i32);
    windows_link::link!("kernel32.dll" "system" fn GetModuleFileNameW(module: Handle, name: *mut u16, units: u32) -> u32);

    const LONGEST_PATH: u32 = 32_768;

    /// Returns `false`, since Windows has no set-uid programs.
    pub fn is_privileged() -> bool {
        false
    }

    /// Returns the paths of the DLLs in the process, in load order.
    pub fn loaded_modules() -> Vec<PathBuf> {
        let mut handles: Vec<Handle> = Vec::new();
        loop {
            let (bytes, mut needed) = (size_of_val(handles.as_slice()) as u32, 0);
            // SAFETY: the buffer holds `bytes` bytes, and no more than that are written.
            unsafe {
                K32EnumProcessModules(GetCurrentProcess(), handles.as_mut_ptr(), bytes, &mut needed)
            };
            handles.resize(needed as usize / size_of::<Handle>(), null_mut());
            if needed <= bytes {
                break;
            }
        }
        let mut name = vec![0; LONGEST_PATH as usize];
        let path = |handle| {
            // SAFETY: the buffer holds `LONGEST_PATH` units. A stale handle only gives length 0.
            let length = unsafe { GetModuleFileNameW(handle, name.as_mut_ptr(), LONGEST_PATH) };
            OsString::from_wide(&name[..length as usize]).into()
        };
        handles.into_iter().map(path).collect()
    }
}

#[cfg(not(any(target_os = "linux", windows)))]
mod imp {
    /// Returns `false`: the check for set-uid programs is implemented only for Linux.
    pub fn is_privileged() -> bool {
        false
    }

    /// Returns no libraries, since CUDA does not run on this operating system.
    pub fn loaded_modules() -> Vec<std::path::PathBuf> {
        Vec::new()
    }
}
