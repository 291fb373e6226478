//! Reading and writing event logs.

mod error;
mod fields;
mod line;
mod read;
mod schema;
mod source;
mod surrogates;
mod values;
mod write;

pub(crate) use error::Fault;
pub use error::ReadError;
pub(crate) use line::{Line, UNTIMED, parse, parse_from_inside};
pub(crate) use read::{Batch, Reader};
pub(crate) use source::{Follow, Source};
pub(crate) use surrogates::mend_surrogates;
pub use write::RecordError;
pub(crate) use write::{Recorder, header, is_being_written, is_recording};

/// The version of the format that this build writes, and the highest that it reads.
pub(crate) const VERSION: u64 = 1;
