//! The names of C++ symbols, for messages.

/// Returns a symbol as its source spells it: `c10::Error::Error(std::string)`.
pub fn demangled(symbol: &str) -> String {
    const STRING: &str =
        "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
    const LONGEST: usize = 160;
    let parsed =
        symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok());
    let name = parsed
        .flatten()
        .map_or_else(|| symbol.to_owned(), |name| name.replace(STRING, "std::string"));
    match name.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name,
    }
}
