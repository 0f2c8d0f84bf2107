//! A client for Bazel's Remote Execution API. This module has the connection, `blobs` has the
//! content-addressable storage, and `execution` runs actions.

mod blobs;
mod execution;
mod messages;

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use http::HeaderMap;
use percent_encoding::percent_decode_str;
use prost::Message;
use tokio::sync::OnceCell;
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};
use url::Url;

use self::api::action_cache_client::ActionCacheClient;
use self::api::capabilities_client::CapabilitiesClient;
use self::blobs::Uploads;
pub use self::execution::Executed;
use self::execution::Progress;
pub use self::messages::{Messages, from_api, to_api};
use crate::index::FORMAT;
use crate::problem::{Problem, root_cause};
use crate::settings::Settings;

/// The header that identifies the client. Servers display it, and some require it.
const REQUEST_METADATA: &str = "build.bazel.remote.execution.v2.requestmetadata-bin";
/// The size limit for a gRPC response. It is large, because a server may inline whole output files
/// in a result.
const LARGEST_RESPONSE: usize = 256 << 20;

type Connection = InterceptedService<Channel, AddHeaders>;

/// A connection to a server that speaks the Remote Execution API.
pub struct Server {
    connection: Connection,
    pub instance: String,
    platform: api::Platform,
    capabilities: OnceCell<Capabilities>,
    uploads: Uploads,
    progress: Progress,
    /// When a chunk of any blob was last sent or received.
    last_transfer: Arc<Mutex<Option<Instant>>>,
}

/// What a server says that it allows this client to do.
#[derive(Clone, Copy)]
pub struct Capabilities {
    pub accepts_uploads: bool,
    pub has_workers: bool,
}

/// Adds the user's headers and the client's name to every gRPC request.
#[derive(Clone)]
pub struct AddHeaders(HeaderMap);

impl Server {
    /// Creates a client. It connects on the first request, and again whenever the connection has
    /// broken.
    pub fn new(url: &Url, settings: &Settings) -> Result<Self, Problem> {
        let to_problem = |error: tonic::transport::Error| Problem::Local(root_cause(&error));
        let has_tls = url.scheme() == "grpcs";
        let address = format!("{}://{}", if has_tls { "https" } else { "http" }, url.authority());
        let mut endpoint =
            Endpoint::from_shared(address).map_err(to_problem)?.http2_adaptive_window(true);
        if has_tls {
            endpoint = endpoint.tls_config(settings.tls.for_grpc()).map_err(to_problem)?;
        }
        let property = |(name, value): &(String, String)| api::platform::Property {
            name: name.clone(),
            value: value.clone(),
        };
        Ok(Self {
            connection: InterceptedService::new(endpoint.connect_lazy(), AddHeaders::new(settings)),
            instance: percent_decode_str(url.path().trim_matches('/')).decode_utf8_lossy().into(),
            platform: api::Platform {
                properties: settings.platform.iter().map(property).collect(),
            },
            capabilities: OnceCell::new(),
            uploads: Uploads::default(),
            progress: Progress::default(),
            last_transfer: Arc::default(),
        })
    }

    /// Returns the server's capabilities. After the first successful request, they are cached.
    pub async fn capabilities(&self) -> Result<Capabilities, Problem> {
        self.capabilities.get_or_try_init(|| self.fetch_capabilities()).await.copied()
    }

    pub async fn action_cache(&self) -> Result<ActionCacheClient<Connection>, Problem> {
        self.capabilities().await?;
        Ok(ActionCacheClient::new(self.connection.clone())
            .max_decoding_message_size(LARGEST_RESPONSE))
    }

    /// Returns the salt that goes into every action's digest. It includes the instance name,
    /// because some servers keep one cache for all instances, and a new name must still start with
    /// no results.
    pub fn salt(&self) -> Vec<u8> {
        format!("{FORMAT} {}", self.instance).into()
    }

    async fn fetch_capabilities(&self) -> Result<Capabilities, Problem> {
        let request = api::GetCapabilitiesRequest { instance_name: self.instance.clone() };
        let mut client = CapabilitiesClient::new(self.connection.clone());
        let response = client.get_capabilities(request).await?.into_inner();
        let cache = response.cache_capabilities.unwrap_or_default();
        if !cache.digest_functions().any(|function| function == api::digest_function::Value::Sha256)
        {
            return Err(Problem::NoSha256);
        }
        Ok(Capabilities {
            accepts_uploads: cache
                .action_cache_update_capabilities
                .is_some_and(|feature| feature.update_enabled),
            has_workers: response
                .execution_capabilities
                .is_some_and(|feature| feature.exec_enabled),
        })
    }
}

impl AddHeaders {
    fn new(settings: &Settings) -> Self {
        let tool = api::ToolDetails {
            tool_name: "cudascout".to_owned(),
            tool_version: env!("CARGO_PKG_VERSION").to_owned(),
        };
        let client_info = api::RequestMetadata {
            tool_details: Some(tool),
            tool_invocation_id: uuid::Uuid::new_v4().to_string(),
            ..Default::default()
        };
        let mut metadata = MetadataMap::from_headers(settings.headers.clone());
        metadata
            .insert_bin(REQUEST_METADATA, MetadataValue::from_bytes(&client_info.encode_to_vec()));
        Self(metadata.into_headers())
    }
}

impl Interceptor for AddHeaders {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().as_mut().extend(self.0.clone());
        Ok(request)
    }
}

/// Turns a `NotFound` status into `Ok(None)`, and any other error into a [`Problem`].
pub fn none_if_not_found<T>(result: Result<T, Status>) -> Result<Option<T>, Problem> {
    match result {
        Err(status) if status.code() == Code::NotFound => Ok(None),
        other => Ok(Some(other?)),
    }
}

impl From<Status> for Problem {
    fn from(status: Status) -> Self {
        match status.code() {
            // A status with a source error was created by the client library, for a failed
            // connection.
            _ if status.source().is_some() => Self::Unreachable(root_cause(&status)),
            Code::Unauthenticated | Code::PermissionDenied => Self::Unauthorised,
            Code::DeadlineExceeded => Self::TimedOut,
            Code::DataLoss => Self::Damaged,
            code => Self::Refused(format!("{code:?}: {}", status.message())),
        }
    }
}
