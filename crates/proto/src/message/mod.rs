//! Messages, their properties and their headers.

mod buffer_pool;
mod encoded;
mod properties;
mod table;

pub use buffer_pool::{LARGE_BODY, empty_buffer_pool};
pub use encoded::{MAX_BODY, Message, check_properties_fit};
pub use properties::{MAX_EXPIRATION_MS, Properties, Slot, Text};
pub use table::{MAX_DEPTH, Table, Value, too_deep};
