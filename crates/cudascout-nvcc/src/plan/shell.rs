//! nvcc hands each of its steps to a shell, as one line.

/// The words of a line, or `None` if a shell would do more with it than split it and drop the quotes.
pub fn words(line: &str) -> Option<Vec<String>> {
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
        assert_eq!(words(quoted).unwrap(), ["/usr/bin/gcc", "-D", "A=(*$\")", "$B", "~"]);
        for line in ["gcc -I~", "gcc -DA=*", "gcc \"$A\"", "gcc > a", "gcc \"a"] {
            assert_eq!(words(line), None, "{line}");
        }
    }
}
