//! Messages, their properties and their headers.

mod buffer_pool;
mod delay;
mod encoded;
mod properties;
mod table;

pub use buffer_pool::{LARGE_BODY, empty_buffer_pool};
pub use delay::{Delay, MAX_DELAY};
pub use encoded::{DIRECT_REPLY_PREFIX, DIRECT_REPLY_TO, Delayed, MAX_BODY, Message, check_properties_fit};
pub use properties::{MAX_EXPIRATION_MS, Properties, Slot, Text};
pub use table::{MAX_DEPTH, Table, Value, too_deep};
