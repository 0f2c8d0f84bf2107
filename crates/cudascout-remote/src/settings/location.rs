//! Parsing the URL of a remote cache.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use cudascout_base::{Error, Result, System};
use percent_encoding::percent_decode_str;
use url::Url;

/// Where a remote cache is. The URLs have had any user name and password removed.
pub enum Location {
    Folder(PathBuf),
    Http(Url),
    /// A cloud bucket. The URL's host is the bucket's name, and its path is a prefix within the
    /// bucket.
    Bucket(Cloud, Url),
    /// A server of the Remote Execution API. The URL's path is the instance name.
    Grpc(Url),
}

#[derive(Clone, Copy)]
pub enum Cloud {
    Amazon,
    Google,
    Azure,
}

impl Cloud {
    pub fn variable_prefix(self) -> &'static str {
        match self {
            Self::Amazon => "AWS_",
            Self::Google => "GOOGLE_",
            Self::Azure => "AZURE_",
        }
    }
}

impl Location {
    /// Parses the value of `CUDASCOUT_REMOTE`. Returns the location, and the URL's `user:password`
    /// if it has one.
    pub fn parse(text: &str, system: &System) -> Result<(Self, Option<String>)> {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let variant: fn(Url) -> Self = match &*scheme.to_ascii_lowercase() {
            "" if text.starts_with(['/', '~']) => return Self::folder(text, system),
            "file" => return Self::folder(&percent_decode_str(rest).decode_utf8_lossy(), system),
            "http" | "https" => Self::Http,
            "grpc" | "grpcs" => Self::Grpc,
            "s3" => |url| Self::Bucket(Cloud::Amazon, url),
            "gs" => |url| Self::Bucket(Cloud::Google, url),
            "az" => |url| Self::Bucket(Cloud::Azure, url),
            _ => {
                let schemes =
                    "file://, http://, https://, s3://, gs://, az://, grpc:// or grpcs://";
                return Err(Error::invalid(format!("it must start with {schemes}")));
            }
        };

        let mut url = Url::parse(text)
            .map_err(|cause| Error::invalid(format!("it is not a URL: {cause}")))?;
        if url.host_str().is_none_or(str::is_empty) {
            return Err(Error::invalid("the URL has no host or bucket"));
        }
        // A `@` in the path, a query or a fragment is most likely part of a password or token,
        // which must not be shown in messages as part of the URL.
        if url.path().contains('@') || url.query().is_some() || url.fragment().is_some() {
            return Err(Error::invalid("the URL has a `?` or a `#`, or a `@` in its path")
                .with_help(
                    "in a password, `?`, `#`, `@` and `/` must be percent-encoded".to_owned(),
                ));
        }
        let login = take_login(&mut url);
        match variant(url) {
            Self::Bucket(..) if login.is_some() => Err(Error::invalid(
                "a bucket's URL cannot have a login; use its cloud's own variables, such as \
                 AWS_ACCESS_KEY_ID",
            )),
            location => Ok((location, login)),
        }
    }

    fn folder(text: &str, system: &System) -> Result<(Self, Option<String>)> {
        match system.parse_user_path(text.as_ref()) {
            Some(path) if path.is_absolute() => Ok((Self::Folder(path), None)),
            _ => Err(Error::invalid("a folder needs an absolute path, as in file:///srv/cache")),
        }
    }
}

/// Removes the user name and password from `url`, and returns them decoded, as `user:password`.
fn take_login(url: &mut Url) -> Option<String> {
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    _ = (url.set_username(""), url.set_password(None));
    (login != ":").then(|| percent_decode_str(&login).decode_utf8_lossy().into_owned())
}

/// Returns whether a URL's host is this machine, so that nothing sent to it crosses a network.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::Http(url) | Self::Bucket(_, url) | Self::Grpc(url) => {
                f.write_str(url.as_str().trim_end_matches('/'))
            }
        }
    }
}
