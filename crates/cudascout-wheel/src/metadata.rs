//! A wheel's `METADATA`: headers as in an email, then an empty line and the description.

/// Splits the text into its headers, with their last line ending, and the rest.
fn split(metadata: &str) -> (&str, &str) {
    let headers = metadata.split_inclusive('\n').take_while(|line| !matches!(*line, "\n" | "\r\n"));
    metadata.split_at(headers.map(str::len).sum())
}

/// Returns each value of the header `name`. A line that starts with a blank continues a value.
pub fn values(metadata: &str, name: &str) -> Vec<String> {
    let mut lines = split(metadata).0.lines().peekable();
    let mut values = Vec::new();
    while let Some(line) = lines.next() {
        let named = line.split_once(':').filter(|(header, _)| header.eq_ignore_ascii_case(name));
        if let Some((_, start)) = named {
            let continued = std::iter::from_fn(|| lines.next_if(|it| it.starts_with([' ', '\t'])));
            values.push(String::from_iter([start].into_iter().chain(continued)).trim().to_owned());
        }
    }
    values
}

/// Returns the text with a `Requires-Dist` for each of `requirements` after its last header.
pub(crate) fn with_requirements(metadata: &str, requirements: &[String]) -> String {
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
