//! The environment variables that configure a remote cache. A project's `cudascout.toml` cannot set
//! any of them.
//!
//! No error message in this module quotes a value that may contain a credential.

mod location;
mod secrets;
mod tls;

use std::fmt;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use cudascout_base::{Error, Result, System, vars};
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

pub use self::location::{Cloud, Location, is_loopback};
use self::secrets::Secrets;
pub use self::tls::Tls;
use crate::problem::Problem;

/// How long to wait for the remote's first answer by default. With this value, a dead remote delays
/// a build by less than two seconds.
const DEFAULT_TIMEOUT: Duration = Duration::from_millis(1500);

/// The location of a remote cache, and how to use it. It is displayed as the URL without any
/// password.
pub struct Settings {
    pub(crate) location: Location,
    /// Whether results are uploaded (`CUDASCOUT_REMOTE_WRITE`).
    pub(crate) writes: bool,
    /// Whether steps may run on remote workers (`CUDASCOUT_REMOTE_EXEC`).
    pub(crate) executes: bool,
    /// The headers to send with each request to an HTTP or gRPC server.
    pub(crate) headers: HeaderMap,
    pub(crate) tls: Tls,
    /// The properties that a worker must have, sorted by name.
    pub(crate) platform: Vec<(String, String)>,
    /// How long to wait for the remote's first answer.
    pub(crate) timeout: Duration,
    /// The environment, from which the cloud clients read their own variables, such as `AWS_*`.
    pub(crate) system: System,
    secrets: Secrets,
}

impl Settings {
    /// Reads and validates the environment variables, without using the network. `CUDASCOUT_REMOTE`
    /// must be set.
    pub fn new(system: &System) -> Result<Self> {
        let url = system.text_var(vars::REMOTE).unwrap_or_default();
        let (location, login) =
            Location::parse(&url, system).map_err(|error| error.prefixed_with(vars::REMOTE))?;
        if let Location::Bucket(cloud, _) = location {
            for name in system.vars_named(cloud.variable_prefix()) {
                check_value(&name, &system.text_var(&name).unwrap_or_default())
                    .map_err(Error::invalid)?;
            }
        }
        let headers = headers(system, login.as_deref())?;
        let mut platform = pairs(system, vars::REMOTE_PLATFORM, &['='])?;
        platform.sort();
        let settings = Self {
            secrets: Secrets::new(&headers, login.as_deref(), system),
            tls: Tls::new(&location, system)?,
            location,
            writes: explicit_opt_in(system, vars::REMOTE_WRITE)?,
            executes: explicit_opt_in(system, vars::REMOTE_EXEC)?,
            headers,
            platform,
            timeout: timeout(system)?,
            system: system.clone(),
        };
        settings.check_combination().map(|()| settings)
    }

    /// Returns a message about `problem` that names the remote, with any credentials masked.
    pub(crate) fn describe(&self, problem: &Problem) -> String {
        format!("the remote cache {self} {}", self.secrets.hide(&problem.to_string()))
    }

    /// Rejects settings that are valid alone but not together, such as a token without TLS.
    fn check_combination(&self) -> Result<()> {
        if self.executes && !matches!(self.location, Location::Grpc(_)) {
            let message = format!("{} needs a grpc:// or grpcs:// remote", vars::REMOTE_EXEC);
            return Err(Error::invalid(format!("{message}, but {} is {self}", vars::REMOTE)));
        }
        match &self.location {
            _ if self.headers.is_empty() => Ok(()),
            Location::Http(url) | Location::Grpc(url) => {
                if matches!(url.scheme(), "https" | "grpcs")
                    || url.host_str().is_some_and(is_loopback)
                {
                    return Ok(());
                }
                let message = format!("a password, token or header would go to {self} without TLS");
                Err(Error::invalid(message).with_help(format!("use {}s://", url.scheme())))
            }
            Location::Folder(_) | Location::Bucket(..) => Err(Error::invalid(format!(
                "{} and {} are for HTTP and gRPC servers, and {self} is neither",
                vars::REMOTE_TOKEN,
                vars::REMOTE_HEADERS
            ))),
        }
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

/// Reads a switch that sends the user's code to another machine. Unlike other switches, it accepts
/// only a clear yes, such as `1` or `true`, and an unknown value is an error.
fn explicit_opt_in(system: &System, variable: &str) -> Result<bool> {
    let Some(value) = system.text_var(variable) else { return Ok(false) };
    if !system.is_on(variable) {
        Ok(false)
    } else if ["1", "true", "yes", "on"].contains(&&*value.to_ascii_lowercase()) {
        Ok(true)
    } else {
        Err(Error::invalid(format!("`{value}` is neither 1 nor 0")).prefixed_with(variable))
    }
}

/// Validates a cloud setting, such as `AWS_ENDPOINT_URL`. `object_store` puts the value into a URL
/// or a header, and would panic if it were malformed.
pub fn check_value(name: &str, value: &str) -> Result<(), String> {
    let name_contains = |word| name.to_ascii_uppercase().contains(word);
    let is_address = name_contains("_URL") && !name_contains("IGNORE")
        || ["AWS_ENDPOINT", "AZURE_ENDPOINT", "AZURE_STORAGE_ENDPOINT"].contains(&name);
    let is_url = || value.parse::<http::Uri>().is_ok_and(|url| url.scheme().is_some());
    // Google's service account key is JSON, which may have line breaks and goes into no URL or
    // header.
    if value.contains(char::is_control) && !name_contains("SERVICE_ACCOUNT") {
        Err(format!("{name} has a line break or another control character"))
    } else if is_address && !value.is_empty() && !is_url() {
        Err(format!("{name} must be a URL that starts with https:// or http://"))
    } else if name_contains("_REGION") && value.contains(' ') {
        Err(format!("{name} contains a space"))
    } else {
        Ok(())
    }
}

/// Returns the headers to send with every request, from the URL's `user:password` (`login`),
/// `CUDASCOUT_REMOTE_TOKEN` and `CUDASCOUT_REMOTE_HEADERS`.
fn headers(system: &System, login: Option<&str>) -> Result<HeaderMap> {
    let basic =
        login.map(|login| (vars::REMOTE, format!("Basic {}", BASE64_STANDARD.encode(login))));
    let bearer = system.text_var(vars::REMOTE_TOKEN).map(|token| {
        (vars::REMOTE_TOKEN, format!("Bearer {}", token.trim_start_matches("Bearer ")))
    });
    let logins = basic.into_iter().chain(bearer);
    let logins = logins.map(|(variable, value)| (variable, AUTHORIZATION.to_string(), value));
    let listed = pairs(system, vars::REMOTE_HEADERS, &['=', ':'])?;
    let listed = listed.into_iter().map(|(name, value)| (vars::REMOTE_HEADERS, name, value));

    let mut headers = HeaderMap::new();
    for (variable, name, value) in logins.chain(listed) {
        let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
        else {
            return Err(Error::invalid(
                "its value has a character that is not allowed in an HTTP header",
            )
            .prefixed_with(variable));
        };
        if name == AUTHORIZATION && headers.contains_key(&name) {
            let message = "it gives a second login; use only one: a password in the URL, a token, \
                           or an Authorization header";
            return Err(Error::invalid(message).prefixed_with(variable));
        }
        value.set_sensitive(true);
        headers.append(name, value);
    }
    Ok(headers)
}

/// Parses an environment variable that has a list such as `name=value,name=value`. A line break may
/// replace a comma.
fn pairs(system: &System, variable: &str, separators: &[char]) -> Result<Vec<(String, String)>> {
    let list = system.text_var(variable).unwrap_or_default();
    let items = list.split([',', '\n']).filter(|item| !item.trim().is_empty());
    let pair =
        |(index, item): (usize, &str)| match item.split_once(separators) {
            Some((name, value)) => Ok((name.trim().to_owned(), value.trim().to_owned())),
            None => Err(Error::invalid(format!("item {} is not NAME=VALUE", index + 1))
                .prefixed_with(variable)),
        };
    items.enumerate().map(pair).collect()
}

fn timeout(system: &System) -> Result<Duration> {
    let Some(text) = system.text_var(vars::REMOTE_TIMEOUT) else { return Ok(DEFAULT_TIMEOUT) };
    match text.trim_end_matches('s').trim().parse() {
        Ok(seconds @ 0.001..=3600.0) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(Error::invalid(format!(
            "`{text}` is not a number of seconds, above 0 and up to 3600"
        ))
        .prefixed_with(vars::REMOTE_TIMEOUT)),
    }
}

#[cfg(test)]
mod tests {
    use cudascout_testkit::Machine;

    use super::*;

    /// Returns the settings for some variables, each named by its suffix: `_TOKEN` means
    /// `CUDASCOUT_REMOTE_TOKEN`.
    fn settings(variables: &[(&str, &str)]) -> Result<Settings> {
        let set = |system: System, (name, value): &(&str, &str)| {
            system.with_var(format!("{}{name}", vars::REMOTE), value)
        };
        Settings::new(&variables.iter().fold(Machine::linux().system(), set))
    }

    #[test]
    fn logins_and_headers_are_read_as_people_type_them() {
        let basic = settings(&[("", " https://me:p%40ss@host/cache/ ")]).unwrap();
        assert_eq!(basic.headers[AUTHORIZATION], "Basic bWU6cEBzcw==");
        assert_eq!(basic.to_string(), "https://host/cache");

        let listed = "x-key=YQ==, X-Team: gpu\r\n";
        let others =
            settings(&[("", "grpc://[::1]:9"), ("_TOKEN", "Bearer t\n"), ("_HEADERS", listed)]);
        let headers = others.unwrap().headers;
        assert_eq!(
            ["authorization", "x-key", "x-team"].map(|name| &headers[name]),
            ["Bearer t", "YQ==", "gpu"]
        );
    }

    #[test]
    fn a_mistake_is_named_and_no_secret_is_quoted() {
        let https = ("", "https://host");
        for (variables, expected) in [
            (&[("", "http://me:hush@host")][..], "would go to http://host without TLS"),
            (&[("", "grpc://127.0.0.1.example:9"), ("_TOKEN", "hush")], "without TLS"),
            (&[("", "http://host"), ("_HEADERS", "key=hush")], "without TLS"),
            (&[("", "me:hush@host")], "must start with"),
            (&[("", "https://me:hush/x@host")], "not a URL"),
            (&[("", "https://me:12/hush@host")], "percent-encoded"),
            (&[("", "https://host/?sig=hush")], "percent-encoded"),
            (&[("", "s3://me:hush@bucket")], "own variables"),
            (&[("", "s3://bucket"), ("_TOKEN", "hush")], "is neither"),
            (&[("", "file://relative/folder")], "absolute"),
            (&[("", "grpc://")], "no host"),
            (&[("", "https://me:hush@host"), ("_TOKEN", "hush")], "a second login"),
            (&[https, ("_HEADERS", "a=b,hush")], "item 2 is not NAME=VALUE"),
            (&[https, ("_TOKEN", "hush\nmore")], "not allowed in an HTTP header"),
            (&[https, ("_EXEC", "1")], "needs a grpc://"),
            (&[https, ("_WRITE", "n")], "`n` is neither 1 nor 0"),
            (&[https, ("_TIMEOUT", "nan")], "not a number of seconds"),
            (&[https, ("_CA", "/no/such.pem")], "/no/such.pem"),
            (&[https, ("_KEY", "-----BEGIN hush")], "path of a file"),
        ] {
            let error = settings(variables).err().unwrap().to_string();
            assert!(error.contains(expected) && !error.contains("hush"), "{variables:?}: {error}");
        }
    }

    #[test]
    fn a_clouds_own_variables_are_checked_too() {
        let system = Machine::linux().system().with_var(vars::REMOTE, "s3://bucket");
        for (name, value) in
            [("AWS_ENDPOINT_URL", "localhost:9000"), ("AWS_SESSION_TOKEN", "hush\nmore")]
        {
            let error =
                Settings::new(&system.clone().with_var(name, value)).err().unwrap().to_string();
            assert!(error.contains(name) && !error.contains("hush"), "{error}");
        }
    }

    #[test]
    fn a_server_that_echoes_a_credential_does_not_get_it_printed() {
        let settings = settings(&[("", "grpcs://host"), ("_TOKEN", "hush-123")]).unwrap();
        assert_eq!(
            settings.describe(&Problem::Refused("bad token hush-123\x1b[2J".to_owned())),
            "the remote cache grpcs://host answered with an error (bad token *** [2J)"
        );
    }
}
