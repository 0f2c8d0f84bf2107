//! Masking credentials in error messages from a server or a library.

use cudascout_base::System;
use http::HeaderMap;

/// A cloud's environment variable is treated as a credential if its name contains one of these.
const SECRET_NAMES: [&str; 4] = ["KEY", "SECRET", "TOKEN", "SAS"];
/// Credentials shorter than this are not masked in error messages, because replacing them would
/// garble the message.
const MIN_SECRET_LENGTH: usize = 4;
const MAX_MESSAGE_LENGTH: usize = 300;

/// The passwords and tokens to mask in error messages. The longest come first, so that a secret
/// that contains another is masked whole.
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Collects the secrets from the request headers, the URL's `user:password` (`login`), and the
    /// clouds' environment variables.
    pub fn new(headers: &HeaderMap, login: Option<&str>, system: &System) -> Self {
        let from_clouds =
            ["AWS_", "AZURE_", "GOOGLE_"].map(|prefix| system.vars_named(prefix)).concat();
        let from_clouds = from_clouds
            .iter()
            .filter(|name| SECRET_NAMES.iter().any(|word| name.contains(word)))
            .filter_map(|name| system.text_var(name));
        let from_headers =
            headers.values().filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        let from_login = login.into_iter().flat_map(|login| login.splitn(2, ':'));

        let mut secrets =
            Vec::from_iter(from_headers.chain(from_login).map(str::to_owned).chain(from_clouds));
        secrets.retain(|secret| secret.len() >= MIN_SECRET_LENGTH);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets)
    }

    /// Returns `text` as one line of limited length, with `***` in place of each secret.
    pub fn hide(&self, text: &str) -> String {
        let hidden =
            self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        hidden.replace(char::is_control, " ").chars().take(MAX_MESSAGE_LENGTH).collect()
    }
}
