//! A wheel's `METADATA`: headers as in an email, then an empty line and the description.

/// Splits the text into its headers, with their last line ending, and the rest.
fn split(metadata: &str) -> (&str, &str) {
    let headers = metadata.split_inclusive('\n').take_while(|line| !matches!(*line, "\n" | "\r\n"));
    metadata.split_at(headers.map(str::len).sum())
}

/// Returns each value of the header `name`. A line that starts with a blank continues a value.
pub fn values(metadata: &str, name: &str) -> Vec<String> {
    let unfolded = split(metadata).0.replace("\r\n", "\n").replace("\n ", " ").replace("\n\t", " ");
    let headers = unfolded.lines().filter_map(|line| line.split_once(':'));
    let named = headers.filter(|(header, _)| header.eq_ignore_ascii_case(name));
    named.map(|(_, value)| value.trim().to_owned()).collect()
}

/// Returns the text with a `Requires-Dist` for each of `requirements` after its last header.
pub fn with_requirements(metadata: &str, requirements: &[String]) -> String {
    let (headers, description) = split(metadata);
    let newline = if headers.ends_with("\r\n") { "\r\n" } else { "\n" };
    let mut text = headers.to_owned();
    if !text.ends_with('\n') {
        text += newline;
    }
    text.extend(requirements.iter().map(|line| format!("Requires-Dist: {line}{newline}")));
    text + description
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requirements_go_among_the_headers_however_the_file_ends_its_lines() {
        for (before, after) in [
            ("Name: a", "Name: a\nRequires-Dist: b\n"),
            ("Name: a\r\n\r\nText\n\n", "Name: a\r\nRequires-Dist: b\r\n\r\nText\n\n"),
            (
                "License: x\n \n y\n\nRequires-Dist: text\n",
                "License: x\n \n y\nRequires-Dist: b\n\nRequires-Dist: text\n",
            ),
        ] {
            assert_eq!(with_requirements(before, &["b".to_owned()]), after);
            assert_eq!(values(after, "requires-dist"), ["b"]);
        }
    }
}
