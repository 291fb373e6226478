//! The lines of a list, however the file was saved.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Linux does not accept a single argument longer than this.
const LONGEST: usize = 128 << 10;

/// Yields each line as soon as it has arrived. A line of only whitespace is yielded as empty.
pub(super) struct Lines {
    reader: BufReader<Box<dyn Read + Send>>,
    nul_separated: bool,
    /// How many lines have been read.
    count: u64,
}

impl Lines {
    pub fn new(source: impl Read + Send + 'static, nul_separated: bool) -> Self {
        Self { reader: BufReader::new(Box::new(source)), nul_separated, count: 0 }
    }

    /// Adds a decoder if the list may start with a byte-order mark. The decoder waits for three bytes,
    /// which would hold up a first item of one character, so it is added only if the first byte could begin
    /// a mark.
    fn decode_if_marked(&mut self) -> io::Result<()> {
        if !self.nul_separated && matches!(self.reader.fill_buf()?.first(), Some(0xEF..)) {
            let marked = std::mem::replace(&mut self.reader, BufReader::new(Box::new(io::empty())));
            let text =
                DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(marked);
            self.reader = BufReader::new(Box::new(text));
        }
        Ok(())
    }

    fn read(&mut self) -> io::Result<Option<Vec<u8>>> {
        if self.count == 0 {
            self.decode_if_marked()?;
        }
        let (mut bytes, separator) = (Vec::new(), if self.nul_separated { 0 } else { b'\n' });
        if self.reader.by_ref().take(LONGEST as u64).read_until(separator, &mut bytes)? == 0 {
            return Ok(None);
        }
        self.count += 1;
        bytes.pop_if(|last| *last == separator);
        let fault = if bytes.contains(&0) {
            "holds a NUL byte. For a list from `find -print0`, give -0"
        } else if bytes.len() == LONGEST {
            "is longer than the limit of 128 KiB"
        } else if self.nul_separated {
            return Ok(Some(bytes));
        } else if bytes.trim_ascii().contains(&b'\r') {
            "holds a carriage return. If that ends its lines, pipe the list through tr '\\r' '\\n'. If it is part of a name, give -0"
        } else {
            bytes.pop_if(|last| *last == b'\r');
            return Ok(Some(if bytes.trim_ascii().is_empty() { Vec::new() } else { bytes }));
        };
        Err(io::Error::other(format!("line {} {fault}", self.count)))
    }
}

impl Iterator for Lines {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
