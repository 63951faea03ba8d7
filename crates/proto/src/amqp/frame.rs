//! Frames, and the buffers that hold them on their way in and out.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};

use super::method::Method;
use crate::message::Message;
use crate::wire::{FRAME_MAX, FRAME_OVERHEAD, Reader, put_sized};
use crate::{Error, Result};

/// RabbitMQ cannot split properties, and sends them whole even where they have outgrown the frame.
const MAX_INCOMING_FRAME: usize = 4 * FRAME_MAX;

pub const METHOD: u8 = 1;
pub const HEADER: u8 = 2;
pub const BODY: u8 = 3;
pub const HEARTBEAT: u8 = 8;
const END: u8 = 0xCE;

/// What an idle buffer keeps.
const SMALL_BUFFER: usize = 4096;
/// A longer part of a body is written from the message's own buffer.
const COPY_LIMIT: usize = 16_384;

pub struct Frame<'a> {
    pub kind: u8,
    pub channel: u16,
    pub payload: &'a [u8],
}

#[derive(Default)]
pub struct Input {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Input {
    /// Lets `source` add bytes, and returns how many. All whole frames must have been taken.
    pub fn fill(&mut self, source: impl FnOnce(&mut [u8]) -> Result<usize>) -> Result<usize> {
        let was_full = self.end == self.buffer.len();
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if was_full {
            self.buffer.resize((self.buffer.len() * 2).clamp(SMALL_BUFFER, MAX_INCOMING_FRAME + FRAME_OVERHEAD), 0);
        }
        let length = source(&mut self.buffer[self.end..])?;
        self.end += length;
        Ok(length)
    }

    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub fn next_frame(&mut self) -> Result<Option<Frame<'_>>> {
        let mut reader = Reader(&self.buffer[self.start..self.end]);
        let (Some(kind), Some(channel), Some(size)) = (reader.u8(), reader.u16(), reader.u32()) else {
            return Ok(None);
        };
        if size as usize > MAX_INCOMING_FRAME || !matches!(kind, METHOD | HEADER | BODY | HEARTBEAT) {
            return Err(malformed());
        }
        match reader.take(size as usize + 1) {
            None => Ok(None),
            Some([payload @ .., END]) => {
                self.start += payload.len() + FRAME_OVERHEAD;
                Ok(Some(Frame { kind, channel, payload }))
            }
            Some(_) => Err(malformed()),
        }
    }

    pub fn shrink(&mut self) {
        if self.start == self.end && self.buffer.len() > SMALL_BUFFER {
            *self = Self::default();
        }
    }
}

pub fn malformed() -> Error {
    Error::unreachable("the server sent something that is not valid AMQP 0-9-1")
}

/// Bytes to write: first `parts`, then `tail` from `tail_written` on.
#[derive(Default)]
pub struct Output {
    parts: VecDeque<Bytes>,
    tail: Vec<u8>,
    tail_written: usize,
}

impl Output {
    pub fn greeting() -> Self {
        Self { tail: b"AMQP\0\0\x09\x01".to_vec(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty() && self.tail.is_empty()
    }

    /// Whether there is enough for one write.
    pub fn is_full(&self) -> bool {
        !self.parts.is_empty() || self.tail.len() >= 65_536
    }

    /// Offers the next bytes to `sink`, which returns how many it took.
    pub fn drain(&mut self, sink: impl FnOnce(&[IoSlice]) -> usize) -> usize {
        let mut slices = [IoSlice::new(&[]); 24];
        let pending = self.parts.iter().map(|part| &part[..]).chain([&self.tail[self.tail_written..]]);
        let count = slices.iter_mut().zip(pending).map(|(slice, bytes)| *slice = IoSlice::new(bytes)).count();
        let taken = sink(&slices[..count]);
        let mut left = taken;
        while let Some(part) = self.parts.pop_front_if(|part| part.len() <= left) {
            left -= part.len();
        }
        match self.parts.front_mut() {
            Some(part) => part.advance(left),
            None => self.tail_written += left,
        }
        if self.tail_written == self.tail.len() {
            self.tail.clear();
            self.tail_written = 0;
        }
        taken
    }

    pub fn method(&mut self, channel: u16, method: &Method) {
        self.frame(METHOD, channel, |out| method.encode(out));
    }

    pub fn heartbeat(&mut self) {
        self.frame(HEARTBEAT, 0, |_| {});
    }

    pub fn publish(&mut self, channel: u16, message: &Message, frame_max: usize) {
        self.frame(METHOD, channel, |out| {
            out.extend_from_slice(&[0, 60, 0, 40, 0, 0]);
            out.extend_from_slice(message.publish_arguments());
        });
        self.frame(HEADER, channel, |out| {
            out.extend_from_slice(&[0, 60, 0, 0]);
            out.extend_from_slice(&(message.body().len() as u64).to_be_bytes());
            out.extend_from_slice(message.encoded_properties());
        });
        for part in message.body().chunks(frame_max - FRAME_OVERHEAD) {
            self.frame_start(BODY, channel);
            self.tail.extend_from_slice(&(part.len() as u32).to_be_bytes());
            if part.len() <= COPY_LIMIT {
                self.tail.extend_from_slice(part);
            } else {
                self.parts.extend([Bytes::copy_from_slice(&self.tail[self.tail_written..]), message.share(part)]);
                self.tail.clear();
                self.tail_written = 0;
            }
            self.tail.push(END);
        }
    }

    pub fn shrink(&mut self) {
        if self.is_empty() {
            self.tail.shrink_to(SMALL_BUFFER);
            self.parts.shrink_to_fit();
        }
    }

    fn frame(&mut self, kind: u8, channel: u16, payload: impl FnOnce(&mut Vec<u8>)) {
        self.frame_start(kind, channel);
        put_sized(&mut self.tail, payload);
        self.tail.push(END);
    }

    fn frame_start(&mut self, kind: u8, channel: u16) {
        let [high, low] = channel.to_be_bytes();
        self.tail.extend_from_slice(&[kind, high, low]);
    }
}
