//! The variables that describe a remote. No file of a project can set any of them.
//!
//! No error here quotes a value that may hold a credential.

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

/// With this, a dead remote costs a build less than two seconds.
const DEFAULT_TIMEOUT: Duration = Duration::from_millis(1500);

/// A remote, and how to use it. As text, it is the URL less any password.
pub struct Settings {
    pub(crate) location: Location,
    pub(crate) writes: bool,
    pub(crate) executes: bool,
    /// They go with each request to an HTTP or gRPC server.
    pub(crate) headers: HeaderMap,
    pub(crate) tls: Tls,
    /// The properties that a worker must have, sorted by name.
    pub(crate) platform: Vec<(String, String)>,
    /// How long to wait for the first answer.
    pub(crate) timeout: Duration,
    /// It has the clouds' own variables.
    pub(crate) system: System,
    secrets: Secrets,
}

impl Settings {
    /// Reads and checks the variables, of which `CUDASCOUT_REMOTE` must be set. It uses no network.
    pub fn new(system: &System) -> Result<Self> {
        let url = system.text_var(vars::REMOTE).unwrap_or_default();
        let (location, login) =
            Location::parse(&url, system).map_err(|error| error.within(vars::REMOTE))?;
        if let Location::Bucket(cloud, _) = location {
            for name in system.vars_named(cloud.prefix_of_variables()) {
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
            writes: consent(system, vars::REMOTE_WRITE)?,
            executes: consent(system, vars::REMOTE_EXEC)?,
            headers,
            platform,
            timeout: timeout(system)?,
            system: system.clone(),
        };
        settings.check_together().map(|()| settings)
    }

    /// Says what is wrong with the remote, without any credential.
    pub(crate) fn describe(&self, problem: &Problem) -> String {
        format!("the remote cache {self} {}", self.secrets.hide(&problem.to_string()))
    }

    fn check_together(&self) -> Result<()> {
        if self.executes && !matches!(self.location, Location::Grpc(_)) {
            let message = format!("{} needs a grpc:// or grpcs:// remote", vars::REMOTE_EXEC);
            return Err(Error::invalid(format!("{message}, but {} is {self}", vars::REMOTE)));
        }
        match &self.location {
            _ if self.headers.is_empty() => Ok(()),
            Location::Http(url) | Location::Grpc(url) => {
                if url.scheme().ends_with('s') || url.host_str().is_some_and(is_loopback) {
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

/// A switch that sends the user's code away is on only for a clear yes.
fn consent(system: &System, variable: &str) -> Result<bool> {
    match system.text_var(variable).filter(|_| system.is_on(variable)) {
        None => Ok(false),
        Some(word) if ["1", "true", "yes", "on"].contains(&&*word.to_ascii_lowercase()) => Ok(true),
        Some(word) => Err(Error::invalid(format!("`{word}` is neither 1 nor 0")).within(variable)),
    }
}

/// Checks a setting of a cloud. `object_store` puts it into a URL or a header, and would panic if it did not fit.
pub fn check_value(name: &str, value: &str) -> Result<(), String> {
    let is_named = |word| name.to_ascii_uppercase().contains(word);
    let is_address = is_named("_URL") && !is_named("IGNORE")
        || ["AWS_ENDPOINT", "AZURE_ENDPOINT", "AZURE_STORAGE_ENDPOINT"].contains(&name);
    let is_url = || value.parse::<http::Uri>().is_ok_and(|url| url.scheme().is_some());
    // Google's key is a JSON text, which goes into neither.
    if value.contains(char::is_control) && !is_named("SERVICE_ACCOUNT") {
        Err(format!("{name} has a line break or another control character"))
    } else if is_address && !value.is_empty() && !is_url() {
        Err(format!("{name} must be a URL that starts with https:// or http://"))
    } else if is_named("_REGION") && value.contains(' ') {
        Err(format!("{name} has a blank in it"))
    } else {
        Ok(())
    }
}

/// `login` is the `user:password` of the URL.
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
            return Err(
                Error::invalid("it has a character that no header can have").within(variable)
            );
        };
        if name == AUTHORIZATION && headers.contains_key(&name) {
            let message =
                "it gives a second login: use one of a password in the URL, a token and a header";
            return Err(Error::invalid(message).within(variable));
        }
        value.set_sensitive(true);
        headers.append(name, value);
    }
    Ok(headers)
}

/// A list such as `name=value,name=value`. A line break may stand for a comma.
fn pairs(system: &System, variable: &str, separators: &[char]) -> Result<Vec<(String, String)>> {
    let list = system.text_var(variable).unwrap_or_default();
    let items = list.split([',', '\n']).filter(|item| !item.trim().is_empty());
    let pair = |(index, item): (usize, &str)| match item.split_once(separators) {
        Some((name, value)) => Ok((name.trim().to_owned(), value.trim().to_owned())),
        None => {
            Err(Error::invalid(format!("item {} is not NAME=VALUE", index + 1)).within(variable))
        }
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
        .within(vars::REMOTE_TIMEOUT)),
    }
}

#[cfg(test)]
mod tests {
    use cudascout_testkit::Machine;

    use super::*;

    /// Each variable is given by what follows `CUDASCOUT_REMOTE` in its name.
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
            (&[https, ("_TOKEN", "hush\nmore")], "no header can have"),
            (&[https, ("_EXEC", "1")], "needs a grpc://"),
            (&[https, ("_WRITE", "n")], "`n` is neither 1 nor 0"),
            (&[https, ("_TIMEOUT", "nan")], "not a number of seconds"),
            (&[https, ("_CA", "/no/such.pem")], "/no/such.pem"),
            (&[https, ("_KEY", "-----BEGIN hush")], "path of a file"),
        ] {
            let said = settings(variables).err().unwrap().to_string();
            assert!(said.contains(expected) && !said.contains("hush"), "{variables:?}: {said}");
        }
    }

    #[test]
    fn a_clouds_own_variables_are_checked_too() {
        let system = Machine::linux().system().with_var(vars::REMOTE, "s3://bucket");
        for (name, value) in
            [("AWS_ENDPOINT_URL", "localhost:9000"), ("AWS_SESSION_TOKEN", "hush\nmore")]
        {
            let said =
                Settings::new(&system.clone().with_var(name, value)).err().unwrap().to_string();
            assert!(said.contains(name) && !said.contains("hush"), "{said}");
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
