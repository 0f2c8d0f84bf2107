//! The Make rule that `nvcc -MD` writes.

use std::path::PathBuf;

/// The prerequisites of the rule. nvcc escapes spaces alone, so a `\` before anything else, as in
/// a Windows path, is itself.
pub fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let list =
        rule.split_once(" : ").or_else(|| rule.split_once(": ")).map_or("", |(_, list)| list);
    let list =
        list.replace('\0', "").replace("\\\r\n", " ").replace("\\\n", " ").replace("\\ ", "\0");
    list.split_ascii_whitespace().map(|word| word.replace('\0', " ").into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_continuations_and_drive_letters_are_read() {
        let rule = "C:/out/k.o : k.cu \\\r\n    C:\\my\\ files\\a#.h \\\n    /usr/include/é.h\n";
        assert_eq!(
            prerequisites(rule),
            ["k.cu", "C:\\my files\\a#.h", "/usr/include/é.h"].map(PathBuf::from)
        );
    }
}
