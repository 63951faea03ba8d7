//! Certificates and keys. They are read for each connection, so renewed files need no restart.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use openssl::error::ErrorStack;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{Ssl, SslContext, SslContextBuilder, SslFiletype, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::X509;
use openssl::x509::store::{X509Lookup, X509Store, X509StoreBuilder};
use openssl::x509::verify::{X509CheckFlags, X509VerifyFlags};
use vorpal_bunny_proto::{Error, Result};

use super::gate::{self, Gated};
use super::records::{Records, failure, reason};
use crate::config::{Host, Secret, Tls};
use crate::net::environment::reading_environment;

#[derive(Clone, Debug)]
pub struct Connector {
    context: Arc<Gated<SslContext>>,
    server_name: Option<String>,
}

impl Connector {
    pub fn load(tls: &Tls) -> Result<Self> {
        let _turn = reading_environment();
        let context = gate::enter(|| {
            // SslConnector would first parse all of the system's roots, even to replace them with cacertfile.
            let mut context = SslContext::builder(SslMethod::tls_client()).map_err(failure)?;
            context.set_min_proto_version(Some(SslVersion::TLS1_2)).map_err(failure)?;
            context.set_verify(SslVerifyMode::PEER);
            context.set_cert_store(trusted(tls.cacertfile.as_deref())?);
            if let Some(certfile) = &tls.certfile {
                present(&mut context, certfile, tls.keyfile.as_ref().unwrap_or(certfile), tls.key_passphrase.as_ref())?;
            }
            Ok(context.build())
        })?;
        Ok(Self { context: Gated::new(context).into(), server_name: tls.server_name.clone() })
    }

    pub fn start(&self, host: &Host) -> Result<Records> {
        // A final dot stops the resolver from trying search domains, and is in no certificate.
        let name = self.server_name.as_ref().unwrap_or(&host.name).trim_end_matches('.');
        // OpenSSL takes an empty name to mean any, and one that starts with a dot to mean a whole domain.
        if name.is_empty() || name.starts_with('.') || name.contains('\0') {
            return Err(Error::invalid("the host or server_name_indication is no name that a certificate can have"));
        }
        let expecting_name = || {
            let mut ssl = Ssl::new(self.context.get())?;
            ssl.param_mut().set_hostflags(X509CheckFlags::NO_PARTIAL_WILDCARDS);
            match name.parse() {
                Ok(address) => ssl.param_mut().set_ip(address)?,
                Err(_) => {
                    ssl.param_mut().set_host(name)?;
                    ssl.set_hostname(name)?;
                }
            }
            Ok(ssl)
        };
        gate::enter(|| expecting_name().and_then(|ssl| Records::new(ssl, name)).map_err(failure))
    }
}

fn trusted(cacertfile: Option<&Path>) -> Result<X509Store> {
    let mut store = X509StoreBuilder::new().map_err(failure)?;
    // Whatever is in the store is trusted, an intermediate CA too.
    store.set_flags(X509VerifyFlags::PARTIAL_CHAIN).map_err(failure)?;
    match cacertfile {
        Some(path) => certificates("cacertfile", path)?.into_iter().try_for_each(|root| store.add_cert(root)),
        None => add_system_roots(&mut store),
    }
    .map_err(failure)?;
    Ok(store.build())
}

/// OpenSSL's own default is not the system's where PHP brings its own copy, as conda's does.
fn add_system_roots(store: &mut X509StoreBuilder) -> std::result::Result<(), ErrorStack> {
    let system = openssl_probe::probe();
    for directory in system.cert_dir.iter().filter_map(|path| path.to_str()) {
        store.add_lookup(X509Lookup::hash_dir())?.add_dir(directory, SslFiletype::PEM)?;
    }
    match system.cert_file.as_deref().and_then(Path::to_str) {
        Some(bundle) => store.add_lookup(X509Lookup::file())?.load_cert_file(bundle, SslFiletype::PEM),
        None => Ok(()),
    }
}

fn present(
    context: &mut SslContextBuilder,
    certfile: &Path,
    keyfile: &Path,
    passphrase: Option<&Secret>,
) -> Result<()> {
    let mut chain = certificates("certfile", certfile)?;
    let issuers = chain.split_off(1);
    (context.set_certificate(&chain[0]))
        .and_then(|()| issuers.into_iter().try_for_each(|issuer| context.add_extra_chain_cert(issuer)))
        .map_err(|errors| bad_file("certfile", certfile, reason(&errors)))?;
    let key = private_key(keyfile, passphrase)?;
    (context.set_private_key(&key).and_then(|()| context.check_private_key()))
        .map_err(|_| bad_file("keyfile", keyfile, "it does not match certfile"))
}

fn private_key(path: &Path, passphrase: Option<&Secret>) -> Result<PKey<Private>> {
    let mut is_encrypted = false;
    // Without a callback, OpenSSL would ask for the passphrase on the terminal.
    let key = PKey::private_key_from_pem_callback(&read_pem("keyfile", path)?, |buffer| {
        is_encrypted = true;
        let given = passphrase.map_or("", |passphrase| &passphrase.0);
        Ok(buffer.iter_mut().zip(given.bytes()).map(|(slot, byte)| *slot = byte).count())
    });
    key.map_err(|_| match (is_encrypted, passphrase) {
        (false, _) => bad_file("keyfile", path, "no private key in PEM"),
        (true, None) => bad_file("keyfile", path, "the key is encrypted: give key_passphrase"),
        (true, Some(_)) => bad_file("keyfile", path, "key_passphrase does not decrypt it"),
    })
}

fn certificates(option: &str, path: &Path) -> Result<Vec<X509>> {
    match X509::stack_from_pem(&read_pem(option, path)?) {
        Ok(found) if found.is_empty() => Err(bad_file(option, path, "no certificate in PEM")),
        // The parser's errors may quote the file, which may hold the key too.
        read => read.map_err(|_| bad_file(option, path, "its PEM is malformed: are its line breaks intact?")),
    }
}

/// The parser would silently skip a section after an indent, or one that was joined to a file with no final newline.
fn read_pem(option: &str, path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).map_err(|error| bad_file(option, path, error))?;
    let text = String::from_utf8_lossy(&bytes).replace("-----BEGIN", "\n-----BEGIN");
    Ok(text.lines().map(str::trim).collect::<Vec<_>>().join("\n").into())
}

fn bad_file(option: &str, path: &Path, problem: impl Display) -> Error {
    Error::invalid(format!("{option} {path:?}: {problem}"))
}
