//! The Make rule that `nvcc -MD` writes.

use std::path::PathBuf;

use crate::call::Rule;

/// The rule as nvcc words it. The first prerequisite is the source.
pub fn render(rule: &Rule, prerequisites: &[PathBuf]) -> String {
    let escaped = |path: &PathBuf| path.to_string_lossy().replace(' ', "\\ ");
    let names: Vec<_> = prerequisites.iter().map(escaped).collect();
    let headers = names.iter().skip(1).filter(|_| rule.has_empty_rules);
    let empty_rules: String = headers.map(|name| format!("\n{name}:\n")).collect();
    format!("{} : {}\n{empty_rules}", rule.target.display(), names.join(" \\\n    "))
}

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
