//! Splits the command lines that nvcc hands to a shell, one for each of its steps.

/// Splits a shell command line into arguments. Returns `None` if a shell would do more than split
/// it and remove the quotes, such as expand a variable or a glob.
pub fn split(line: &str) -> Option<Vec<String>> {
    let (mut quote, mut characters) = (None, line.chars());
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = characters.next(),
            (_, '$' | '`') => return None,
            (None, '"' | '\'') => quote = Some(character),
            (None, _) if "*?[{~#;&|<>()".contains(character) => return None,
            _ => {}
        }
    }
    shlex::split(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_quoted_syntax_is_taken_as_text() {
        let quoted = r#""/usr/bin"/gcc -D "A=(*\$\")" '$B' \~"#;
        assert_eq!(split(quoted).unwrap(), ["/usr/bin/gcc", "-D", "A=(*$\")", "$B", "~"]);
        for line in ["gcc -I~", "gcc -DA=*", "gcc \"$A\"", "gcc > a", "gcc \"a"] {
            assert_eq!(split(line), None, "{line}");
        }
    }
}
