//! Reads a request's body within the limits.

use std::time::Instant;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use vorpal_bunny_proto::Error;
use vorpal_bunny_proto::jsonrpc::{Fault, TOO_LARGE, additions};

use crate::budget::{HeldBytes, SMALL_REQUEST};
use crate::buffers::MappedBuffer;
use crate::gateway::Gateway;

/// A body that may be larger than this is kept off the heap.
const MAX_ON_HEAP: usize = 64 << 10;

enum BodyBuffer {
    Heap(Vec<u8>),
    Mapped(MappedBuffer),
}

/// Counts bytes as they come, so that promising a large body takes no room from others. `token` is the session's.
pub async fn read_body(gateway: &Gateway, token: &str, mut body: Incoming) -> Result<(Bytes, HeldBytes), Fault> {
    let (largest, budget) = (gateway.settings.max_request_bytes(), gateway.settings.max_bytes_in_flight);
    let too_large = || Fault::with_cause(TOO_LARGE, additions::too_large("request", largest));
    let promised = body.size_hint().lower() as usize;
    let capacity = body.size_hint().upper().map_or(largest, |upper| upper as usize);
    if promised > largest {
        return Err(too_large());
    }
    let session = (capacity > SMALL_REQUEST).then(|| gateway.sessions.find(token, Instant::now())).flatten();
    let held =
        HeldBytes::new(&gateway.metrics.bytes_in_flight, session.as_ref().map(|one| &one.upstream.bytes_in_flight));
    let buffer = match capacity {
        _ if !held.has_room_for(promised, budget) => None,
        ..=MAX_ON_HEAP => Some(BodyBuffer::Heap(Vec::new())),
        _ => MappedBuffer::with_capacity(capacity).ok().map(BodyBuffer::Mapped),
    };
    let (mut kept, mut size) = (buffer.map(|buffer| (buffer, held)), 0);
    if let Some((BodyBuffer::Mapped(buffer), held)) = &mut kept {
        held.grow_to(buffer.reused_bytes());
    }
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| Error::invalid("the request's body is cut short"))?;
        let data = frame.into_data().unwrap_or_default();
        size += data.len();
        if size > capacity {
            return Err(too_large());
        }
        // With no room the rest is still read, or the client might never see the answer.
        kept.take_if(|(_, held)| size > held.amount() && !held.has_room_for(size.max(promised), budget));
        let Some((buffer, held)) = &mut kept else { continue };
        held.grow_to(size);
        match buffer {
            BodyBuffer::Mapped(buffer) => buffer.extend(&data),
            BodyBuffer::Heap(bytes) => {
                bytes.reserve_exact(capacity - bytes.len());
                bytes.extend_from_slice(&data);
            }
        }
    }
    match kept {
        Some((BodyBuffer::Heap(bytes), held)) => Ok((bytes.into(), held)),
        Some((BodyBuffer::Mapped(buffer), held)) => Ok((buffer.freeze(), held)),
        None => {
            gateway.metrics.failed.inc();
            let no_room = format!("the gateway has no room for this login under its --max-bytes-in-flight of {budget}");
            Err(Error::unreachable(no_room).into())
        }
    }
}
