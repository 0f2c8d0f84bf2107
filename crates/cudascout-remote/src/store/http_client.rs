//! The HTTP client behind `object_store`. Every request passes here, those for a cloud's tokens too, so this is
//! where credentials are kept off a plain connection, and a server's own words out of our messages.

use std::net::Ipv4Addr;

use async_trait::async_trait;
use cudascout_action::remote::protocol::LARGEST_RESULT;
use futures_util::TryStreamExt;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, HeaderValue, LAST_MODIFIED};
use http::{Method, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService,
};
use reqwest::redirect::Policy;
use reqwest::{NoProxy, Proxy};

use crate::problem::{Problem, root_cause};
use crate::settings::{Settings, is_loopback};

/// A wrong bucket has the status of a missing file, and one of these codes.
const NO_BUCKET: [&str; 2] = ["NoSuchBucket", "ContainerNotFound"];
/// The name under which a machine in Google's cloud asks its own host for a token.
const GOOGLE_METADATA: &str = "metadata.google.internal";
const LONGEST_ERROR: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub struct Connector(reqwest::Client);

impl Connector {
    pub fn new(settings: &Settings) -> Result<Self, Problem> {
        let local = |error: reqwest::Error| Problem::Local(root_cause(&error));
        let variable = |name: &str| {
            let system = &settings.system;
            system.text_var(name).or_else(|| system.text_var(&name.to_ascii_uppercase()))
        };
        // A redirect, or a proxy for plain HTTP, could take the headers to another host.
        let mut client = reqwest::Client::builder()
            .redirect(Policy::none())
            .no_proxy()
            .user_agent(concat!("cudascout/", env!("CARGO_PKG_VERSION")))
            .default_headers(settings.headers.clone())
            .tls_backend_preconfigured(settings.tls.for_http()?);
        if let Some(url) = variable("https_proxy") {
            let exceptions = variable("no_proxy").and_then(|hosts| NoProxy::from_string(&hosts));
            client = client.proxy(Proxy::https(url).map_err(local)?.no_proxy(exceptions));
        }
        client.build().map(Self).map_err(local)
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Connector {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if exposes_credentials(&request) {
            return Err(HttpError::new(HttpErrorKind::Unknown, Problem::NoTls));
        }
        let is_mkcol = request.method() == "MKCOL";
        let (mut head, body) = self.0.call(request).await?.into_parts();
        let status = head.status;
        if status.is_success() {
            // `object_store` insists on a length and on one form of date, and many servers and proxies give neither.
            head.headers
                .insert(LAST_MODIFIED, HeaderValue::from_static("Thu, 01 Jan 1970 00:00:00 GMT"));
            if head.headers.contains_key(CONTENT_LENGTH) {
                return Ok(HttpResponse::from_parts(head, body));
            }
            let bytes = read_start(body, LARGEST_RESULT).await?;
            head.headers.insert(CONTENT_LENGTH, bytes.len().into());
            return Ok(HttpResponse::from_parts(head, bytes.into()));
        }

        let text = read_start(body, LONGEST_ERROR).await?;
        let text = String::from_utf8_lossy(&text);
        let code = error_code(&text);
        // `object_store` acts on these itself: a file is absent, or WebDAV needs a folder made first.
        let is_expected = status == StatusCode::NOT_FOUND && !NO_BUCKET.contains(&code)
            || status == StatusCode::CONFLICT
            || is_mkcol && status == StatusCode::METHOD_NOT_ALLOWED;
        if is_expected {
            return Ok(HttpResponse::from_parts(head, String::new().into()));
        }
        let problem = match status.as_u16() {
            401 | 403 => Problem::Unauthorised,
            413 | 507 => Problem::Full,
            _ => Problem::Refused(format!("{status} {code}").trim_end().to_owned()),
        };
        let is_worth_repeating = matches!(status.as_u16(), 429 | 500 | 502..=504);
        let kind = if is_worth_repeating { HttpErrorKind::Request } else { HttpErrorKind::Unknown };
        Err(HttpError::new(kind, problem))
    }
}

/// Stops reading once it has `limit` bytes.
async fn read_start(body: HttpResponseBody, limit: u64) -> Result<Vec<u8>, HttpError> {
    let (mut chunks, mut bytes) = (body.bytes_stream(), Vec::new());
    while (bytes.len() as u64) < limit
        && let Some(chunk) = chunks.try_next().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// The clouds put a signature or a token into this header, into the query, or into a form that they post.
fn exposes_credentials(request: &HttpRequest) -> bool {
    let (uri, host) = (request.uri(), request.uri().host().unwrap_or_default());
    // A cloud's machine gets its tokens from a link-local address of its own host.
    let is_metadata =
        host == GOOGLE_METADATA || host.parse().is_ok_and(|own: Ipv4Addr| own.is_link_local());
    let is_safe = uri.scheme_str() == Some("https") || is_loopback(host) || is_metadata;
    let has_credentials = request.headers().contains_key(AUTHORIZATION)
        || uri.query().is_some()
        || request.method() == Method::POST;
    has_credentials && !is_safe
}

/// The clouds name an error in XML, as in `<Code>SlowDown</Code>`. The rest may quote the request's token.
fn error_code(body: &str) -> &str {
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    code.map_or("", |(code, _)| code)
}

#[cfg(test)]
mod tests {
    use object_store::client::HttpRequestBody;

    use super::*;

    #[test]
    fn a_credential_travels_only_with_tls_or_within_the_machine() {
        let exposes = |method: &str, url: &str, header: &str| {
            let request = http::Request::builder().method(method).uri(url).header(header, "x");
            exposes_credentials(&request.body(HttpRequestBody::empty()).unwrap())
        };
        assert!(exposes("GET", "http://host/a", "authorization"));
        assert!(exposes("GET", "http://host/a?sig=x", "accept"));
        assert!(exposes("POST", "http://host/token", "accept"));
        assert!(!exposes("PUT", "http://host/a", "accept"));
        for url in
            ["https://host/a", "http://127.0.0.1:9/a", "http://[::1]/a", "http://localhost/a"]
        {
            assert!(!exposes("GET", url, "authorization"), "{url}");
        }
    }
}
