//! AMQP's primitive encodings. Names stay bytes, since brokers pass on ones that are not UTF-8.

use crate::{Error, Result};

/// The largest frame: RabbitMQ's default, and the most that we agree to.
pub const FRAME_MAX: usize = 131_072;
pub const FRAME_OVERHEAD: usize = 8;
/// What the frame that holds a message's properties needs beside them.
pub const CONTENT_HEADER_OVERHEAD: usize = FRAME_OVERHEAD + 12;

/// Reads from the front of a slice. `None` means that the input is malformed.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    pub fn short_string(&mut self) -> Option<&'a [u8]> {
        let length = self.u8()?;
        self.take(length.into())
    }

    pub fn long_string(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()?;
        self.take(length as usize)
    }
}

/// Refuses what does not fit a short string.
pub fn check_short(what: &str, bytes: &[u8]) -> Result<()> {
    match bytes.len() {
        ..=255 => Ok(()),
        length => Err(Error::invalid(format!("{what} is {length} bytes long; the limit is 255"))),
    }
}

/// `bytes` has passed [`check_short`].
pub fn put_short_string(out: &mut Vec<u8>, bytes: &[u8]) {
    out.push(u8::try_from(bytes.len()).expect("the length was checked"));
    out.extend_from_slice(bytes);
}

pub fn put_long_string(out: &mut Vec<u8>, bytes: &[u8]) {
    put_sized(out, |out| out.extend_from_slice(bytes));
}

/// Writes what `content` writes, after its 32-bit length.
pub fn put_sized(out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&[0; 4]);
    let start = out.len();
    content(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}
