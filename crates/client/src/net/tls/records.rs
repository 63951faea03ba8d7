//! One connection's TLS state.
//!
//! OpenSSL reads and writes only memory here. So it cannot raise SIGPIPE, and freeing it sends nothing.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read, Write};

use openssl::error::ErrorStack;
use openssl::ssl::{self, ErrorCode, Ssl, SslStream};
use openssl::x509::X509VerifyResult;
use vorpal_bunny_proto::{Error, Quoted, Result};

use super::gate::{self, Gated};

/// The most plain text in one record.
const RECORD: usize = 16_384;
/// No more is encrypted while this much waits for the socket.
const MAX_UNSENT: usize = 3 * RECORD;
/// OpenSSL's codes for a certificate that no trusted CA has issued, and for one with another name.
const UNKNOWN_ISSUER: [i32; 6] = [2, 7, 18, 19, 20, 21];
const WRONG_NAME: [i32; 2] = [62, 64];

#[derive(Debug)]
pub struct Records {
    stream: Gated<SslStream<Ciphertext>>,
    expected_name: String,
    /// Where the small parts of one write are joined, so that they share a record.
    joined: Vec<u8>,
    /// The last read had no room for all of its record.
    holds_plaintext: bool,
}

impl Records {
    pub(super) fn new(mut ssl: Ssl, expected_name: &str) -> std::result::Result<Self, ErrorStack> {
        ssl.set_connect_state();
        let ciphertext = Ciphertext { received: vec![0; 2 * RECORD].into(), unread: 0..0, unsent: VecDeque::new() };
        let stream = Gated::new(SslStream::new(ssl, ciphertext)?);
        Ok(Self { stream, expected_name: expected_name.into(), joined: Vec::new(), holds_plaintext: false })
    }

    /// Takes the handshake as far as what has been received allows. Returns whether it is complete.
    pub fn shake_hands(&mut self) -> Result<bool> {
        gate::enter(|| match self.stream.get_mut().do_handshake() {
            Ok(()) => Ok(true),
            Err(error) if error.code() == ErrorCode::WANT_READ => Ok(false),
            Err(error) => Err(self.explain(&error)),
        })
    }

    /// Lets `source` add bytes from the network, once all earlier ones are used up. Returns how many it added.
    pub fn receive(&mut self, source: impl FnOnce(&mut [u8]) -> Result<usize>) -> Result<usize> {
        let ciphertext = self.stream.get_mut().get_mut();
        if ciphertext.unread.is_empty() {
            ciphertext.unread = 0..source(&mut ciphertext.received)?;
        }
        Ok(ciphertext.unread.len())
    }

    /// Whether [`Records::decrypt`] may have something to give without more from the network.
    pub fn has_unread(&self) -> bool {
        self.holds_plaintext || !self.stream.get().get_ref().unread.is_empty()
    }

    /// Returns 0 where it needs more from the network.
    pub fn decrypt(&mut self, buffer: &mut [u8]) -> Result<usize> {
        if !self.has_unread() {
            return Ok(0);
        }
        gate::enter(|| match self.stream.get_mut().ssl_read(buffer) {
            Ok(length) => {
                self.holds_plaintext = self.stream.get().ssl().pending() > 0;
                Ok(length)
            }
            Err(error) if error.code() == ErrorCode::WANT_READ => Ok(0),
            Err(error) => Err(self.explain(&error)),
        })
    }

    /// Returns how many bytes it took.
    pub fn encrypt(&mut self, parts: &[IoSlice]) -> Result<usize> {
        gate::enter(|| {
            let mut taken = 0;
            for mut part in parts.iter().map(|part| &part[..]) {
                while self.unsent().len() < MAX_UNSENT && !part.is_empty() {
                    let piece = part.split_off(..part.len().min(RECORD - self.joined.len())).unwrap_or_default();
                    self.joined.extend_from_slice(piece);
                    taken += piece.len();
                    if self.joined.len() == RECORD {
                        self.seal_record()?;
                    }
                }
            }
            self.seal_record().map(|()| taken)
        })
    }

    fn seal_record(&mut self) -> Result<()> {
        if !self.joined.is_empty() {
            let written = self.stream.get_mut().ssl_write(&self.joined);
            self.joined.clear();
            written.map_err(|error| self.explain(&error))?;
        }
        Ok(())
    }

    /// What has to go to the network.
    pub fn unsent(&self) -> &VecDeque<u8> {
        &self.stream.get().get_ref().unsent
    }

    /// Offers that to `sink`, which returns how many bytes it took.
    pub fn transmit(&mut self, sink: impl FnOnce(&[IoSlice]) -> usize) {
        let unsent = &mut self.stream.get_mut().get_mut().unsent;
        if !unsent.is_empty() {
            let (front, back) = unsent.as_slices();
            let taken = sink(&[IoSlice::new(front), IoSlice::new(back)]);
            unsent.drain(..taken);
        }
    }

    fn explain(&self, error: &ssl::Error) -> Error {
        let verdict = self.stream.get().ssl().verify_result();
        if verdict != X509VerifyResult::OK {
            let advice = match verdict.as_raw() {
                code if UNKNOWN_ISSUER.contains(&code) => {
                    " (no trusted CA issued it: name its CA in cacertfile)".into()
                }
                code if WRONG_NAME.contains(&code) => format!(
                    " (it is not for the name {}: give its name in server_name_indication)",
                    Quoted(self.expected_name.as_bytes())
                ),
                _ => String::new(),
            };
            return Error::unreachable(format!("TLS: the server's certificate was refused: {verdict}{advice}"));
        }
        match error.ssl_error().map(reason) {
            None => Error::unreachable("the server closed the connection"),
            Some(reason @ ("wrong version number" | "packet length too long" | "record layer failure")) => {
                Error::unreachable(format!("TLS: {reason} (this port does not seem to speak TLS)"))
            }
            Some(reason) => Error::unreachable(format!("TLS: {reason}")),
        }
    }
}

/// OpenSSL's fixed words for the first error. Its details are left out, as they may quote a file.
pub(super) fn reason(errors: &ErrorStack) -> &'static str {
    errors.errors().iter().find_map(|error| error.reason()).unwrap_or("OpenSSL gave no reason")
}

pub(super) fn failure(errors: ErrorStack) -> Error {
    Error::unreachable(format!("TLS: {}", reason(&errors)))
}

/// What OpenSSL takes for the network.
#[derive(Debug)]
struct Ciphertext {
    received: Box<[u8]>,
    unread: std::ops::Range<usize>,
    unsent: VecDeque<u8>,
}

impl Read for Ciphertext {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            return Err(ErrorKind::WouldBlock.into());
        }
        let length = (&self.received[self.unread.clone()]).read(buffer)?;
        self.unread.start += length;
        Ok(length)
    }
}

impl Write for Ciphertext {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unsent.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
