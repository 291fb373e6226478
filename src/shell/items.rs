//! The list of things to run the command for.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Linux takes no longer argument than this.
const LONGEST: usize = 128 << 10;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Item {
    /// Its position in the list, from 1.
    pub number: u64,
    /// Bytes, since a file's name need not be UTF-8.
    pub bytes: Vec<u8>,
}

impl Item {
    pub(super) fn label(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into()
    }
}

/// Hands each item to `each` as it arrives, until that returns `false`.
pub(crate) fn read_items(
    source: impl Read,
    nul_separated: bool,
    mut each: impl FnMut(Item) -> bool,
) -> io::Result<()> {
    let mut source = BufReader::new(source);
    // The decoder waits for three bytes, which would hold up a first item of one character.
    let text: Box<dyn Read> = match source.fill_buf()?.first() {
        None => return Ok(()),
        Some(0xEF..) if !nul_separated => Box::new(
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source),
        ),
        Some(_) => Box::new(source),
    };
    let (mut reader, separator) = (BufReader::new(text), if nul_separated { 0 } else { b'\n' });
    let mut number = 0;
    for line in 1_u64.. {
        let mut bytes = Vec::new();
        if reader.by_ref().take(LONGEST as u64).read_until(separator, &mut bytes)? == 0 {
            break;
        }
        bytes.pop_if(|last| *last == separator);
        if !nul_separated {
            bytes.pop_if(|last| *last == b'\r');
        }
        if bytes.contains(&0) {
            return Err(io::Error::other(format!(
                "line {line} holds a NUL byte. For a list from `find -print0`, give -0"
            )));
        } else if !nul_separated && bytes.trim_ascii().contains(&b'\r') {
            return Err(io::Error::other(format!(
                "line {line} holds a carriage return. If that ends its lines, pipe the list through tr '\\r' '\\n'. If it is part of a name, give -0"
            )));
        } else if bytes.len() == LONGEST {
            return Err(io::Error::other(format!(
                "item {} is longer than the limit of 128 KiB",
                number + 1
            )));
        } else if bytes.is_empty() || !nul_separated && bytes.trim_ascii().is_empty() {
            continue;
        }
        number += 1;
        if !each(Item { number, bytes }) {
            break;
        }
    }
    Ok(())
}
