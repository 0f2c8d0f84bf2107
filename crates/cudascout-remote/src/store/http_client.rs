//! The HTTP client that `object_store` uses. Every request passes through it, including those for a
//! cloud's access tokens. So this is where credentials are kept off unencrypted connections, and a
//! server's error text is kept out of our messages.

use std::net::Ipv4Addr;

use async_trait::async_trait;
use cudascout_action::remote::protocol::MAX_RESULT_SIZE;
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

/// The error codes that mean that the bucket does not exist. Its HTTP status, 404, is the same as
/// for a missing file.
const NO_BUCKET: [&str; 2] = ["NoSuchBucket", "ContainerNotFound"];
/// The host name of the metadata server, from which a Google Cloud VM gets its access tokens.
const GOOGLE_METADATA: &str = "metadata.google.internal";
/// How many bytes of an error response are read.
const LONGEST_ERROR: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub struct Connector(reqwest::Client);

impl Connector {
    pub fn new(settings: &Settings) -> Result<Self, Problem> {
        let to_problem = |error: reqwest::Error| Problem::Local(root_cause(&error));
        let variable = |name: &str| {
            let system = &settings.system;
            system.text_var(name).or_else(|| system.text_var(&name.to_ascii_uppercase()))
        };
        // Redirects and proxies for plain HTTP are disabled, since either could send our headers to
        // another host.
        let mut client = reqwest::Client::builder()
            .redirect(Policy::none())
            .no_proxy()
            .user_agent(concat!("cudascout/", env!("CARGO_PKG_VERSION")))
            .default_headers(settings.headers.clone())
            .tls_backend_preconfigured(settings.tls.for_http()?);
        if let Some(url) = variable("https_proxy") {
            let exceptions = variable("no_proxy").and_then(|hosts| NoProxy::from_string(&hosts));
            client = client.proxy(Proxy::https(url).map_err(to_problem)?.no_proxy(exceptions));
        }
        client.build().map(Self).map_err(to_problem)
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
            // `object_store` requires a `Content-Length`, and a `Last-Modified` in one format. Many
            // servers and proxies send neither, so we fill them in.
            head.headers
                .insert(LAST_MODIFIED, HeaderValue::from_static("Thu, 01 Jan 1970 00:00:00 GMT"));
            if head.headers.contains_key(CONTENT_LENGTH) {
                return Ok(HttpResponse::from_parts(head, body));
            }
            let bytes = read_up_to(body, MAX_RESULT_SIZE).await?;
            head.headers.insert(CONTENT_LENGTH, bytes.len().into());
            return Ok(HttpResponse::from_parts(head, bytes.into()));
        }

        let text = read_up_to(body, LONGEST_ERROR).await?;
        let text = String::from_utf8_lossy(&text);
        let code = error_code(&text);
        // `object_store` handles these statuses itself: a file is missing, or WebDAV needs a folder
        // to be created first.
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
        let is_retryable = matches!(status.as_u16(), 429 | 500 | 502..=504);
        let kind = if is_retryable { HttpErrorKind::Request } else { HttpErrorKind::Unknown };
        Err(HttpError::new(kind, problem))
    }
}

/// Reads a response body, and stops once it has at least `limit` bytes.
async fn read_up_to(body: HttpResponseBody, limit: u64) -> Result<Vec<u8>, HttpError> {
    let (mut chunks, mut bytes) = (body.bytes_stream(), Vec::new());
    while (bytes.len() as u64) < limit
        && let Some(chunk) = chunks.try_next().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// Returns whether `request` could send a credential over a network without TLS. The clouds put a
/// signature or token in the `Authorization` header, in the query, or in a posted form.
fn exposes_credentials(request: &HttpRequest) -> bool {
    let (uri, host) = (request.uri(), request.uri().host().unwrap_or_default());
    // A cloud VM gets its tokens from a metadata server at a link-local address, which its own host
    // serves.
    let is_metadata = host == GOOGLE_METADATA
        || host.parse().is_ok_and(|address: Ipv4Addr| address.is_link_local());
    let is_safe = uri.scheme_str() == Some("https") || is_loopback(host) || is_metadata;
    let has_credentials = request.headers().contains_key(AUTHORIZATION)
        || uri.query().is_some()
        || request.method() == Method::POST;
    has_credentials && !is_safe
}

/// Returns the code in a cloud's XML error, such as `SlowDown` in `<Code>SlowDown</Code>`. The rest
/// of the body is dropped, because it may quote the request's token.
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
