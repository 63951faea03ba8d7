//! Certificates and keys. They are read for each connection, so renewed files need no restart.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{CertificateError, ClientConfig, ClientConnection, RootCertStore};
use vorpal_bunny_proto::{Error, Result};

use crate::config::{Host, Tls};

#[derive(Clone, Debug)]
pub struct Connector {
    config: Arc<ClientConfig>,
    server_name: Option<String>,
}

impl Connector {
    pub fn load(tls: &Tls) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &tls.cacertfile {
            Some(path) => certificates("cacertfile", path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and builds in half the time")]
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().map_err(explain)?.with_root_certificates(roots);
        let mut config = match &tls.certfile {
            None => builder.with_no_client_auth(),
            Some(certfile) => {
                let chain = certificates("certfile", certfile)?;
                let keyfile = tls.keyfile.as_ref().unwrap_or(certfile);
                let key = PrivateKeyDer::from_pem_slice(&read_pem("keyfile", keyfile)?)
                    .map_err(|_| bad_file("keyfile", keyfile, "no unencrypted private key in PEM"))?;
                builder.with_client_auth_cert(chain, key).map_err(|error| match error {
                    rustls::Error::InconsistentKeys(_) => bad_file("keyfile", keyfile, "it does not match certfile"),
                    rustls::Error::InvalidCertificate(_) => bad_file("certfile", certfile, explain(error)),
                    _ => bad_file(
                        "keyfile",
                        keyfile,
                        "the key must be RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519",
                    ),
                })?
            }
        };
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Self { config: config.into(), server_name: tls.server_name.clone() })
    }

    pub fn start(&self, host: &Host) -> Result<Box<ClientConnection>> {
        let name = ServerName::try_from(self.server_name.as_ref().unwrap_or(&host.name).clone())
            .map_err(|error| Error::invalid(format!("the host or server_name_indication: {error}")))?;
        ClientConnection::new(self.config.clone(), name).map(Box::new).map_err(explain)
    }
}

fn certificates(option: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(&read_pem(option, path)?).collect::<std::result::Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(bad_file(option, path, "no certificate in PEM")),
        // The parser's errors quote the file, which may hold the key too.
        read => read.map_err(|_| bad_file(option, path, "its PEM is malformed: are its line breaks intact?")),
    }
}

/// The parser would silently skip a section after a byte order mark, an indent, or a file with no final newline.
fn read_pem(option: &str, path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).map_err(|error| bad_file(option, path, error))?;
    let text = String::from_utf8_lossy(&bytes).replace("-----BEGIN", "\n-----BEGIN");
    Ok(text.lines().map(str::trim).collect::<Vec<_>>().join("\n").into())
}

fn bad_file(option: &str, path: &Path, problem: impl Display) -> Error {
    Error::invalid(format!("{option} {path:?}: {problem}"))
}

pub fn explain(error: rustls::Error) -> Error {
    let advice = match &error {
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            " (no trusted CA issued the server's certificate: name its CA in cacertfile)"
        }
        rustls::Error::InvalidCertificate(CertificateError::Other(other)) => match &*other.to_string() {
            "CaUsedAsEndEntity" => " (the certificate is marked as a CA's: reissue it with basicConstraints=CA:FALSE)",
            "UnsupportedCertVersion" => " (the certificate is X.509 version 1: reissue it with a subjectAltName)",
            _ => "",
        },
        rustls::Error::InvalidMessage(_) => " (this port does not seem to speak TLS)",
        _ => "",
    };
    Error::unreachable(format!("TLS: {error}{advice}"))
}
