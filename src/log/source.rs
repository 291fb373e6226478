//! A file or standard input, as UTF-8 however it was saved.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::error::{Fault, ReadError};
use super::write::is_being_written;

pub(super) const MOST_BYTES: u64 = 4 << 30;
/// Logs and traces pack to a tenth or a fiftieth. Below this size no ratio can do harm.
const HARMLESS_BYTES: u64 = 64 << 20;
const MOST_RATIO: u64 = 100;
const FOLLOW_EVERY: Duration = Duration::from_millis(40);

/// When the end of a file is only a wait for more.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Follow {
    Never,
    /// While the fanview that records to it lives.
    WhileRecorded,
    /// Whoever writes it. A recording is still given up once its writer has gone.
    Always,
}

pub(crate) struct Source {
    /// What messages call it.
    pub name: String,
    /// The size of a regular file that is not being followed.
    pub size: Option<u64>,
    /// How many of those bytes have been read.
    pub position: Arc<AtomicU64>,
    /// Whether a fanview was recording to it when it was opened.
    pub is_live: bool,
    bytes: Box<dyn Read + Send>,
}

impl Source {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        Self::following(path, Follow::Never)
    }

    pub fn following(path: &Path, follow: Follow) -> Result<Self, ReadError> {
        let position = Arc::default();
        if path == Path::new("-") {
            let (name, bytes) = ("standard input".into(), Box::new(io::stdin()));
            return Ok(Self { name, size: None, position, is_live: false, bytes });
        }
        let name = path.display().to_string();
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?, file)));
        let (regular, file) = match opened {
            Ok((metadata, _)) if metadata.len() > MOST_BYTES => {
                return Err(ReadError { name, fault: Fault::TooLarge });
            }
            Ok((metadata, file)) => (metadata.is_file().then_some(metadata.len()), file),
            Err(error) => {
                return Err(ReadError { name, fault: error.into() });
            }
        };
        let is_live = regular.is_some() && is_being_written(&file);
        let follow = match follow {
            Follow::WhileRecorded | Follow::Always if is_live => Follow::WhileRecorded,
            Follow::Always if regular.is_some() => Follow::Always,
            _ => Follow::Never,
        };
        let bytes = Box::new(Tracked { file, follow, position: position.clone() });
        let size = regular.filter(|_| follow == Follow::Never);
        Ok(Self { name, size, position, is_live, bytes })
    }

    /// Waits for the first bytes, which say whether it is gzipped.
    pub fn into_utf8(mut self) -> io::Result<impl Read + Send> {
        let mut magic = Vec::new();
        self.bytes.by_ref().take(2).read_to_end(&mut magic)?;
        let gzipped = magic == [0x1f, 0x8b];
        let bytes = io::Cursor::new(magic).chain(self.bytes);
        let bytes: Box<dyn Read + Send> = if gzipped {
            Box::new(Unpacking { decoder: MultiGzDecoder::new(bytes.take(u64::MAX)), unpacked: 0 })
        } else {
            Box::new(bytes)
        };
        Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
    }
}

/// Refuses a gzip bomb long before it reaches the limit on size.
struct Unpacking<R> {
    /// `Take` counts the packed bytes.
    decoder: MultiGzDecoder<io::Take<R>>,
    unpacked: u64,
}

impl<R: Read> Read for Unpacking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let packed = u64::MAX - self.decoder.get_ref().limit();
        if self.unpacked > HARMLESS_BYTES.max(packed * MOST_RATIO) {
            return Err(io::Error::other(
                "it unpacks to over 100 times its size, which is the limit. If you trust it, unpack it first",
            ));
        }
        self.decoder.read(buffer).inspect(|&read| self.unpacked += read as u64)
    }
}

struct Tracked {
    file: File,
    follow: Follow,
    position: Arc<AtomicU64>,
}

impl Read for Tracked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.file.read(buffer)?;
            if read > 0 || self.follow == Follow::Never || buffer.is_empty() {
                self.position.fetch_add(read as u64, Ordering::Relaxed);
                return Ok(read);
            }
            if self.file.metadata()?.len() < self.file.stream_position()? {
                return Err(io::Error::other(
                    "it was overwritten while being followed. Open it again",
                ));
            }
            if self.follow == Follow::WhileRecorded && !is_being_written(&self.file) {
                // The next reads get whatever the writer added last.
                self.follow = Follow::Never;
            } else {
                std::thread::sleep(FOLLOW_EVERY);
            }
        }
    }
}
