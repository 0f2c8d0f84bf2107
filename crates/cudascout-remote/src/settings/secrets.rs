//! Keeping credentials out of a text that a server or a library wrote.

use cudascout_base::System;
use http::HeaderMap;

/// A variable of a cloud holds a credential if its name has one of these.
const SECRET_NAMES: [&str; 4] = ["KEY", "SECRET", "TOKEN", "SAS"];
/// Hiding a shorter value would garble the text.
const SHORTEST: usize = 4;
const LONGEST_TEXT: usize = 300;

/// The longest come first, so that no part of one is left when it holds another.
pub struct Secrets(Vec<String>);

impl Secrets {
    /// `login` is the `user:password` of the URL.
    pub fn new(headers: &HeaderMap, login: Option<&str>, system: &System) -> Self {
        let of_clouds =
            ["AWS_", "AZURE_", "GOOGLE_"].map(|start| system.vars_named(start)).concat();
        let of_clouds = of_clouds
            .iter()
            .filter(|name| SECRET_NAMES.iter().any(|word| name.contains(word)))
            .filter_map(|name| system.text_var(name));
        let of_headers =
            headers.values().filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        let of_login = login.into_iter().flat_map(|login| login.splitn(2, ':'));

        let mut all =
            Vec::from_iter(of_headers.chain(of_login).map(str::to_owned).chain(of_clouds));
        all.retain(|secret| secret.len() >= SHORTEST);
        all.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(all)
    }

    /// The text as one short line, with `***` for each secret.
    pub fn hide(&self, text: &str) -> String {
        let hidden =
            self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        hidden.replace(char::is_control, " ").chars().take(LONGEST_TEXT).collect()
    }
}
