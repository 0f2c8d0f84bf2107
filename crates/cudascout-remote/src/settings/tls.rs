//! TLS settings: the certificate authorities to trust, and the client's own certificate.

use std::sync::Arc;

use cudascout_base::{Context, Error, Result, System, files, vars};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tonic::transport::{ClientTlsConfig, Identity};

use super::{Cloud, Location};
use crate::problem::Problem;

/// The variable that names a file of extra certificate authorities for the AWS CLI.
const AWS_BUNDLE: &str = "AWS_CA_BUNDLE";

pub struct Tls {
    /// The certificate authorities to trust in addition to the system's.
    authorities: Vec<CertificateDer<'static>>,
    /// The client's certificate chain and private key, in PEM format.
    identity: Option<Vec<u8>>,
}

impl Tls {
    pub fn new(location: &Location, system: &System) -> Result<Self> {
        let mut authorities = Vec::new();
        let is_s3 = matches!(location, Location::Bucket(Cloud::Amazon, _));
        for variable in [vars::REMOTE_CA].into_iter().chain(is_s3.then_some(AWS_BUNDLE)) {
            if let Some(pem) = read(system, variable)? {
                authorities.extend(
                    certificates(&pem).ok_or_else(|| missing_from_file("certificate", variable))?,
                );
            }
        }

        let key = read(system, vars::REMOTE_KEY)?;
        let identity = match (read(system, vars::REMOTE_CERTIFICATE)?, key) {
            (None, None) => return Ok(Self { authorities, identity: None }),
            (certificate, key) => [certificate, key].map(Option::unwrap_or_default).join(&b'\n'),
        };
        certificates(&identity)
            .ok_or_else(|| missing_from_file("certificate", vars::REMOTE_CERTIFICATE))?;
        PrivateKeyDer::from_pem_slice(&identity)
            .map_err(|_| missing_from_file("private key", vars::REMOTE_KEY))?;
        Ok(Self { authorities, identity: Some(identity) })
    }

    pub fn for_http(&self) -> Result<ClientConfig, Problem> {
        let to_problem = |error: rustls::Error| Problem::Local(error.to_string());
        #[allow(deprecated, reason = "rustls prefers aws-lc, which needs minutes to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(to_problem)?
            .with_root_certificates(self.roots());
        let identity = self.identity.as_deref();
        match identity
            .and_then(|pem| certificates(pem).zip(PrivateKeyDer::from_pem_slice(pem).ok()))
        {
            Some((chain, key)) => config.with_client_auth_cert(chain, key).map_err(to_problem),
            None => Ok(config.with_no_client_auth()),
        }
    }

    pub fn for_grpc(&self) -> ClientTlsConfig {
        let config = ClientTlsConfig::new().trust_anchors(self.roots().roots);
        match &self.identity {
            Some(pem) => config.identity(Identity::from_pem(pem, pem)),
            None => config,
        }
    }

    /// Returns all the trusted authorities. As in OpenSSL, `SSL_CERT_FILE` and `SSL_CERT_DIR`
    /// replace the system's.
    fn roots(&self) -> RootCertStore {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots.add_parsable_certificates(self.authorities.iter().cloned());
        roots
    }
}

/// Reads the file that an environment variable names. Returns `None` if the variable is not set.
fn read(system: &System, variable: &str) -> Result<Option<Vec<u8>>> {
    if system.text_var(variable).is_some_and(|value| value.contains("-----")) {
        return Err(Error::invalid("it must be the path of a file, and not its contents")
            .prefixed_with(variable));
    }
    let Some(path) = system.path_var(variable) else { return Ok(None) };
    files::read(&path)
        .cannot("read", &path)
        .map(Some)
        .map_err(|error| error.prefixed_with(variable))
}

/// Parses the certificates in `pem`. Returns `None` if there are none, or any is malformed.
fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().ok()?;
    (!all.is_empty()).then_some(all)
}

fn missing_from_file(what: &str, variable: &str) -> Error {
    Error::invalid(format!("{variable} must name a file with a {what} in PEM form"))
}
