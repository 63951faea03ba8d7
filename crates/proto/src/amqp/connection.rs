//! One connection's state: login, heartbeats, blocking, and putting messages together from frames.

use std::io::IoSlice;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use super::frame::{self, Input, Output, malformed};
use super::handshake::{Login, wrong_protocol};
use super::method::Method;
use crate::error::Printable;
use crate::message::{LARGE_BODY, Message, check_properties_fit};
use crate::wire::{FRAME_MAX, Reader};
use crate::{Error, Kind, Result};

const FRAME_MIN: usize = 4096;
/// The largest message that RabbitMQ can be configured to take.
const MAX_INCOMING_BODY: u64 = 512 << 20;
/// Freed, a buffer of this size goes back to the kernel, and the next one faults in page by page.
const RECYCLED_BODIES: RangeInclusive<usize> = LARGE_BODY..=8 << 20;
/// A frame on a higher channel is taken only once that channel has been opened.
const USUAL_CHANNELS: u16 = 8;
/// A channel has crashed, which some messages make it do.
pub const INTERNAL_ERROR: u16 = 541;

#[derive(Debug, Default, PartialEq)]
pub struct Content {
    pub properties: Vec<u8>,
    pub body: Vec<u8>,
}

#[derive(Debug, PartialEq)]
pub struct Event {
    pub channel: u16,
    pub method: Method,
    pub content: Content,
}

/// A message whose frames are still arriving. Its size comes with its second frame.
struct Partial {
    event: Event,
    size: Option<usize>,
}

pub struct Connection {
    input: Input,
    output: Output,
    /// Until the broker has opened the vhost.
    login: Option<Box<Login>>,
    frame_max: usize,
    channel_max: u16,
    highest_channel: u16,
    heartbeat: u16,
    blocked: Option<Error>,
    /// New secrets that the broker has yet to accept.
    secrets_in_flight: u32,
    partials: Vec<Partial>,
    spare_body: Vec<u8>,
    last_heard: Instant,
    last_beat: Instant,
}

impl Connection {
    pub fn new(login: Login, heartbeat: u16, now: Instant) -> Self {
        Self {
            input: Input::default(),
            output: Output::greeting(),
            login: Some(Box::new(login)),
            frame_max: FRAME_MAX,
            channel_max: u16::MAX,
            highest_channel: USUAL_CHANNELS,
            heartbeat,
            blocked: None,
            secrets_in_flight: 0,
            partials: Vec::new(),
            spare_body: Vec::new(),
            last_heard: now,
            last_beat: now,
        }
    }

    pub fn is_open(&self) -> bool {
        self.login.is_none()
    }

    /// The error for anything that would be sent during an alarm.
    pub fn blocked(&self) -> Option<&Error> {
        self.blocked.as_ref()
    }

    pub fn last_heard(&self) -> Instant {
        self.last_heard
    }

    pub fn has_output(&self) -> bool {
        !self.output.is_empty()
    }

    /// Whether to hand over another message. Those held back are known not to have been sent.
    pub fn wants_messages(&self) -> bool {
        self.blocked.is_none() && self.secrets_in_flight == 0 && !self.output.is_full()
    }

    /// Offers pending bytes to `sink`, which returns how many it took.
    pub fn transmit(&mut self, sink: impl FnOnce(&[IoSlice]) -> usize) -> usize {
        self.output.drain(sink)
    }

    /// Lets `source` add bytes. Call [`Connection::next_event`] until it gives none before calling again.
    pub fn receive(&mut self, now: Instant, source: impl FnOnce(&mut [u8]) -> Result<usize>) -> Result<usize> {
        let length = self.input.fill(source)?;
        if length > 0 {
            self.last_heard = now;
        }
        Ok(length)
    }

    pub fn send(&mut self, channel: u16, method: &Method) {
        self.output.method(channel, method);
    }

    pub fn open_channel(&mut self, channel: u16) {
        self.send(channel, &Method::ChannelOpen { out_of_band: Vec::new() });
        self.highest_channel = self.highest_channel.max(channel);
    }

    pub fn close_channel(&mut self, channel: u16) {
        self.send(channel, &Method::ChannelClose { code: 200, reason: Vec::new(), class: 0, method: 0 });
    }

    /// The highest channel number that the broker allows.
    pub fn channel_max(&self) -> u16 {
        self.channel_max
    }

    pub fn publish(&mut self, channel: u16, message: &Message) -> Result<()> {
        check_properties_fit(message.encoded_properties().len(), self.frame_max)?;
        self.output.publish(channel, message, self.frame_max);
        Ok(())
    }

    /// Gives the broker a new password or token. It closes the connection over one that it refuses, so messages are
    /// held back until it has answered.
    pub fn update_secret(&mut self, secret: &str) {
        self.send(0, &Method::ConnectionUpdateSecret { secret: secret.into(), reason: "password_file changed".into() });
        self.secrets_in_flight += 1;
    }

    pub fn close(&mut self) {
        self.send(0, &Method::ConnectionClose { code: 200, reason: "Goodbye".into(), class: 0, method: 0 });
    }

    /// Sends a heartbeat when one is due, and fails when the broker has missed two.
    pub fn keep_alive(&mut self, now: Instant) -> Result<()> {
        let interval = Duration::from_secs(self.heartbeat.into());
        if interval.is_zero() {
            return Ok(());
        }
        if now > self.last_heard + 2 * interval {
            return Err(Error::unreachable("the broker missed its heartbeats"));
        }
        if now >= self.last_beat + interval / 3 {
            self.output.heartbeat();
            self.last_beat = now;
        }
        Ok(())
    }

    /// Takes a body that has been dealt with, to receive another in.
    pub fn recycle(&mut self, mut body: Vec<u8>) {
        if RECYCLED_BODIES.contains(&body.capacity()) {
            body.clear();
            self.spare_body = body;
        }
    }

    /// Gives back what large messages made the buffers take.
    pub fn shrink(&mut self) {
        self.input.shrink();
        self.output.shrink();
    }

    /// Any error ends the connection. It is [`Kind::Refused`] where something that we sent may be the cause.
    pub fn next_event(&mut self) -> Result<Option<Event>> {
        loop {
            if let Some(error) = self.login.as_ref().and_then(|_| wrong_protocol(self.input.unread())) {
                return Err(error);
            }
            let Some(frame) = self.input.next_frame()? else { return Ok(None) };
            let (channel, partial) =
                (frame.channel, self.partials.iter().position(|partial| partial.event.channel == frame.channel));
            match (frame.kind, partial) {
                _ if channel > self.highest_channel => return Err(malformed()),
                (frame::HEARTBEAT, _) => {}
                (frame::METHOD, None) => {
                    let method = Method::decode(frame.payload).ok_or_else(malformed)?;
                    let event = Event { channel, method, content: Content::default() };
                    if channel == 0 {
                        self.handle_own(event.method)?;
                    } else if event.method.has_content() {
                        self.partials.push(Partial { event, size: None });
                    } else {
                        if matches!(event.method, Method::ChannelClose { .. }) {
                            self.send(channel, &Method::ChannelCloseOk {});
                        }
                        return Ok(Some(event));
                    }
                }
                (_, Some(index)) => {
                    if self.partials[index]
                        .add(frame.kind, frame.payload, &mut self.spare_body)
                        .ok_or_else(malformed)?
                    {
                        return Ok(Some(self.partials.swap_remove(index).event));
                    }
                }
                (_, None) => return Err(malformed()),
            }
        }
    }

    fn handle_own(&mut self, method: Method) -> Result<()> {
        match (method, &self.login) {
            (Method::ConnectionStart { mechanisms, .. }, Some(login)) => {
                self.output.method(0, &login.start_ok(&mechanisms)?)
            }
            (Method::ConnectionTune { channel_max, frame_max, .. }, Some(login)) => {
                if frame_max != 0 {
                    self.frame_max = (frame_max as usize).clamp(FRAME_MIN, FRAME_MAX);
                }
                if channel_max != 0 {
                    self.channel_max = channel_max;
                }
                let tuned = Method::ConnectionTuneOk {
                    channel_max,
                    frame_max: self.frame_max as u32,
                    heartbeat: self.heartbeat,
                };
                self.output.method(0, &tuned);
                self.output.method(0, &login.open());
            }
            (Method::ConnectionOpenOk { .. }, Some(_)) => self.login = None,
            (Method::ConnectionBlocked { reason }, _) => {
                self.blocked = Some(Error::new(
                    Kind::Blocked,
                    format!("the broker has blocked publishing: {}", Printable(&reason)),
                ));
            }
            (Method::ConnectionUpdateSecretOk {}, None) if self.secrets_in_flight > 0 => self.secrets_in_flight -= 1,
            (Method::ConnectionUnblocked {}, _) => self.blocked = None,
            (Method::ConnectionClose { code, reason, class, .. }, login) => {
                self.output.method(0, &Method::ConnectionCloseOk {});
                return Err(match login {
                    Some(login) => login.refusal(code, &reason),
                    // These classes are exchange, queue and basic.
                    None if matches!(class, 40 | 50 | 60) || code == INTERNAL_ERROR => {
                        Error::from_broker(Kind::Refused, code, &reason)
                    }
                    None => Error::unreachable(format!("the broker closed the connection: {}", Printable(&reason))),
                });
            }
            (Method::ConnectionCloseOk {}, _) => return Err(Error::unreachable("the connection is closed")),
            _ => return Err(malformed()),
        }
        Ok(())
    }
}

impl Partial {
    /// Returns whether the message is now whole, or `None` for a frame that does not belong.
    fn add(&mut self, kind: u8, payload: &[u8], spare_body: &mut Vec<u8>) -> Option<bool> {
        let content = &mut self.event.content;
        match (kind, self.size) {
            (frame::HEADER, None) => {
                let mut reader = Reader(payload.get(4..)?);
                let size = reader.u64().filter(|size| *size <= MAX_INCOMING_BODY)? as usize;
                content.properties = reader.0.to_vec();
                if RECYCLED_BODIES.contains(&size) {
                    content.body = std::mem::take(spare_body);
                }
                content.body.try_reserve_exact(size).ok()?;
                self.size = Some(size);
            }
            (frame::BODY, Some(size)) if content.body.len() + payload.len() <= size => {
                content.body.extend_from_slice(payload)
            }
            _ => return None,
        }
        Some(self.size == Some(content.body.len()))
    }
}
