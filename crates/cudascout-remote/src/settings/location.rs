//! The URL of a remote.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use cudascout_base::{Error, Result, System};
use percent_encoding::percent_decode_str;
use url::Url;

/// Where a remote is. No URL here has a user or a password.
pub enum Location {
    Folder(PathBuf),
    Http(Url),
    /// The URL's host is the bucket, and its path a prefix.
    Bucket(Cloud, Url),
    /// The URL's path is the instance name.
    Grpc(Url),
}

#[derive(Clone, Copy)]
pub enum Cloud {
    Amazon,
    Google,
    Azure,
}

impl Cloud {
    pub fn prefix_of_variables(self) -> &'static str {
        match self {
            Self::Amazon => "AWS_",
            Self::Google => "GOOGLE_",
            Self::Azure => "AZURE_",
        }
    }
}

impl Location {
    /// Also gives the `user:password` that the URL had.
    pub fn parse(text: &str, system: &System) -> Result<(Self, Option<String>)> {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let kind: fn(Url) -> Self = match &*scheme.to_ascii_lowercase() {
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
            return Err(Error::invalid("it names no host or bucket"));
        }
        // Each of these is most likely a part of a password or a token.
        if url.path().contains('@') || url.query().is_some() || url.fragment().is_some() {
            return Err(Error::invalid("it has a `?` or a `#`, or a `@` in its path")
                .with_help("in a password, these and `/` must be percent-encoded".to_owned()));
        }
        let login = take_login(&mut url);
        match kind(url) {
            Self::Bucket(..) if login.is_some() => {
                Err(Error::invalid("a bucket takes its credentials from its cloud's own variables"))
            }
            location => Ok((location, login)),
        }
    }

    fn folder(text: &str, system: &System) -> Result<(Self, Option<String>)> {
        match system.typed_path(text.as_ref()) {
            Some(path) if path.is_absolute() => Ok((Self::Folder(path), None)),
            _ => Err(Error::invalid("a folder needs an absolute path, as in file:///srv/cache")),
        }
    }
}

fn take_login(url: &mut Url) -> Option<String> {
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    _ = (url.set_username(""), url.set_password(None));
    (login != ":").then(|| percent_decode_str(&login).decode_utf8_lossy().into_owned())
}

/// Whether the host of a URL is this machine, so that nothing which is sent to it crosses a network.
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
