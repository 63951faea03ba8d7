//! The AMQP methods in use, described once for both the binary and the JSON encoding.

use crate::message::Table;
use crate::wire::{Reader, put_long_string, put_short_string};

pub trait FieldWriter {
    fn integer<const BYTES: usize>(&mut self, value: u64);
    fn bit(&mut self, value: &bool);
    fn name(&mut self, value: &[u8]);
    fn text(&mut self, value: &[u8]);
    fn table(&mut self, value: &Table);

    fn octet(&mut self, value: &u8) {
        self.integer::<1>((*value).into());
    }

    fn short(&mut self, value: &u16) {
        self.integer::<2>((*value).into());
    }

    fn long(&mut self, value: &u32) {
        self.integer::<4>((*value).into());
    }

    fn longlong(&mut self, value: &u64) {
        self.integer::<8>(*value);
    }
}

pub trait FieldReader {
    fn integer<const BYTES: usize>(&mut self) -> Option<u64>;
    fn bit(&mut self) -> Option<bool>;
    fn name(&mut self) -> Option<Vec<u8>>;
    fn text(&mut self) -> Option<Vec<u8>>;
    fn table(&mut self) -> Option<Table>;

    fn octet(&mut self) -> Option<u8> {
        self.integer::<1>()?.try_into().ok()
    }

    fn short(&mut self) -> Option<u16> {
        self.integer::<2>()?.try_into().ok()
    }

    fn long(&mut self) -> Option<u32> {
        self.integer::<4>()?.try_into().ok()
    }

    fn longlong(&mut self) -> Option<u64> {
        self.integer::<8>()
    }
}

macro_rules! field_type {
    (octet) => { u8 };
    (short) => { u16 };
    (long) => { u32 };
    (longlong) => { u64 };
    (bit) => { bool };
    (name) => { Vec<u8> };
    (text) => { Vec<u8> };
    (table) => { Table };
}

macro_rules! methods {
    ($($class:literal $id:literal $label:literal $variant:ident { $($field:ident: $kind:ident),* })*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Method {
            $($variant { $($field: field_type!($kind)),* },)*
        }

        impl Method {
            /// The class and method numbers.
            pub fn id(&self) -> (u16, u16) {
                match self { $(Self::$variant { .. } => ($class, $id),)* }
            }

            /// Its name in JSON-RPC.
            pub fn label(&self) -> &'static str {
                match self { $(Self::$variant { .. } => $label,)* }
            }

            pub fn id_of(label: &str) -> Option<(u16, u16)> {
                match label { $($label => Some(($class, $id)),)* _ => None }
            }

            pub fn write_fields(&self, writer: &mut impl FieldWriter) {
                match self { $(Self::$variant { $($field),* } => { $(writer.$kind($field);)* })* }
            }

            pub fn read_fields(id: (u16, u16), reader: &mut impl FieldReader) -> Option<Self> {
                match id { $(($class, $id) => Some(Self::$variant { $($field: reader.$kind()?),* }),)* _ => None }
            }
        }
    };
}

methods! {
    10 10 "connection.start" ConnectionStart { major: octet, minor: octet, server: table, mechanisms: text, locales: text }
    10 11 "connection.start_ok" ConnectionStartOk { client: table, mechanism: name, response: text, locale: name }
    10 30 "connection.tune" ConnectionTune { channel_max: short, frame_max: long, heartbeat: short }
    10 31 "connection.tune_ok" ConnectionTuneOk { channel_max: short, frame_max: long, heartbeat: short }
    10 40 "connection.open" ConnectionOpen { vhost: name, capabilities: name, insist: bit }
    10 41 "connection.open_ok" ConnectionOpenOk { known_hosts: name }
    10 50 "connection.close" ConnectionClose { code: short, reason: name, class: short, method: short }
    10 51 "connection.close_ok" ConnectionCloseOk {}
    10 60 "connection.blocked" ConnectionBlocked { reason: name }
    10 61 "connection.unblocked" ConnectionUnblocked {}
    10 70 "connection.update_secret" ConnectionUpdateSecret { secret: text, reason: name }
    10 71 "connection.update_secret_ok" ConnectionUpdateSecretOk {}
    20 10 "channel.open" ChannelOpen { out_of_band: name }
    20 11 "channel.open_ok" ChannelOpenOk { channel_id: text }
    20 40 "channel.close" ChannelClose { code: short, reason: name, class: short, method: short }
    20 41 "channel.close_ok" ChannelCloseOk {}
    40 10 "exchange.declare" ExchangeDeclare {
        ticket: short, exchange: name, kind: name, passive: bit, durable: bit, auto_delete: bit, internal: bit,
        nowait: bit, arguments: table
    }
    40 11 "exchange.declare_ok" ExchangeDeclareOk {}
    40 20 "exchange.delete" ExchangeDelete { ticket: short, exchange: name, if_unused: bit, nowait: bit }
    40 21 "exchange.delete_ok" ExchangeDeleteOk {}
    40 30 "exchange.bind" ExchangeBind {
        ticket: short, target: name, source: name, routing_key: name, nowait: bit, arguments: table
    }
    40 31 "exchange.bind_ok" ExchangeBindOk {}
    40 40 "exchange.unbind" ExchangeUnbind {
        ticket: short, target: name, source: name, routing_key: name, nowait: bit, arguments: table
    }
    40 51 "exchange.unbind_ok" ExchangeUnbindOk {}
    50 10 "queue.declare" QueueDeclare {
        ticket: short, queue: name, passive: bit, durable: bit, exclusive: bit, auto_delete: bit, nowait: bit,
        arguments: table
    }
    50 11 "queue.declare_ok" QueueDeclareOk { queue: name, messages: long, consumers: long }
    50 20 "queue.bind" QueueBind {
        ticket: short, target: name, source: name, routing_key: name, nowait: bit, arguments: table
    }
    50 21 "queue.bind_ok" QueueBindOk {}
    50 30 "queue.purge" QueuePurge { ticket: short, queue: name, nowait: bit }
    50 31 "queue.purge_ok" QueuePurgeOk { messages: long }
    50 40 "queue.delete" QueueDelete { ticket: short, queue: name, if_unused: bit, if_empty: bit, nowait: bit }
    50 41 "queue.delete_ok" QueueDeleteOk { messages: long }
    50 50 "queue.unbind" QueueUnbind { ticket: short, target: name, source: name, routing_key: name, arguments: table }
    50 51 "queue.unbind_ok" QueueUnbindOk {}
    60 10 "basic.qos" Qos { prefetch_size: long, prefetch: short, global: bit }
    60 11 "basic.qos_ok" QosOk {}
    60 20 "basic.consume" Consume {
        ticket: short, queue: name, consumer: name, no_local: bit, no_ack: bit, exclusive: bit, nowait: bit,
        arguments: table
    }
    60 21 "basic.consume_ok" ConsumeOk { consumer: name }
    60 30 "basic.cancel" Cancel { consumer: name, nowait: bit }
    60 31 "basic.cancel_ok" CancelOk { consumer: name }
    60 40 "basic.publish" Publish { ticket: short, exchange: name, routing_key: name, mandatory: bit, immediate: bit }
    60 50 "basic.return" Return { code: short, reason: name, exchange: name, routing_key: name }
    60 60 "basic.deliver" Deliver { consumer: name, tag: longlong, redelivered: bit, exchange: name, routing_key: name }
    60 70 "basic.get" Get { ticket: short, queue: name, no_ack: bit }
    60 71 "basic.get_ok" GetOk { tag: longlong, redelivered: bit, exchange: name, routing_key: name, messages: long }
    60 72 "basic.get_empty" GetEmpty { cluster_id: name }
    60 80 "basic.ack" Ack { tag: longlong, multiple: bit }
    60 90 "basic.reject" Reject { tag: longlong, requeue: bit }
    60 120 "basic.nack" Nack { tag: longlong, multiple: bit, requeue: bit }
    85 10 "confirm.select" ConfirmSelect { nowait: bit }
    85 11 "confirm.select_ok" ConfirmSelectOk {}
    90 10 "tx.select" TxSelect {}
    90 11 "tx.select_ok" TxSelectOk {}
    90 20 "tx.commit" TxCommit {}
    90 21 "tx.commit_ok" TxCommitOk {}
    90 30 "tx.rollback" TxRollback {}
    90 31 "tx.rollback_ok" TxRollbackOk {}
}

impl Method {
    pub fn decode(payload: &[u8]) -> Option<Self> {
        let mut reader = Reader(payload);
        let id = (reader.u16()?, reader.u16()?);
        Self::read_fields(id, &mut Decoder { reader, bits: 0, next_bit: 0 })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let (class, id) = self.id();
        let mut encoder = Encoder { out, next_bit: 0 };
        encoder.short(&class);
        encoder.short(&id);
        self.write_fields(&mut encoder);
    }

    /// Whether making the call a second time could remove what has come since the first.
    pub fn is_destructive(&self) -> bool {
        matches!(self, Self::QueuePurge { .. } | Self::QueueDelete { .. } | Self::ExchangeDelete { .. })
    }

    pub fn has_content(&self) -> bool {
        matches!(self, Self::Return { .. } | Self::Deliver { .. } | Self::GetOk { .. })
    }
}

/// Consecutive bits share an octet: `next_bit` is the mask of the next, or 0 for a new octet.
struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    next_bit: u8,
}

impl Encoder<'_> {
    fn aligned(&mut self) -> &mut Vec<u8> {
        self.next_bit = 0;
        self.out
    }
}

impl FieldWriter for Encoder<'_> {
    fn integer<const BYTES: usize>(&mut self, value: u64) {
        self.aligned().extend_from_slice(&value.to_be_bytes()[8 - BYTES..]);
    }

    fn bit(&mut self, value: &bool) {
        if self.next_bit == 0 {
            self.out.push(0);
            self.next_bit = 1;
        }
        if let (true, Some(octet)) = (value, self.out.last_mut()) {
            *octet |= self.next_bit;
        }
        self.next_bit <<= 1;
    }

    fn name(&mut self, value: &[u8]) {
        put_short_string(self.aligned(), value);
    }

    fn text(&mut self, value: &[u8]) {
        put_long_string(self.aligned(), value);
    }

    fn table(&mut self, value: &Table) {
        value.write(self.aligned());
    }
}

struct Decoder<'a> {
    reader: Reader<'a>,
    bits: u8,
    next_bit: u8,
}

impl<'a> Decoder<'a> {
    fn aligned(&mut self) -> &mut Reader<'a> {
        self.next_bit = 0;
        &mut self.reader
    }
}

impl FieldReader for Decoder<'_> {
    fn integer<const BYTES: usize>(&mut self) -> Option<u64> {
        Some(self.aligned().take(BYTES)?.iter().fold(0, |value, byte| value << 8 | u64::from(*byte)))
    }

    fn bit(&mut self) -> Option<bool> {
        if self.next_bit == 0 {
            self.bits = self.reader.u8()?;
            self.next_bit = 1;
        }
        let value = self.bits & self.next_bit != 0;
        self.next_bit <<= 1;
        Some(value)
    }

    fn name(&mut self) -> Option<Vec<u8>> {
        self.aligned().short_string().map(Vec::from)
    }

    fn text(&mut self) -> Option<Vec<u8>> {
        self.aligned().long_string().map(Vec::from)
    }

    fn table(&mut self) -> Option<Table> {
        Table::read(self.aligned())
    }
}
