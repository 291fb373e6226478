//! What must hold for any input.

use fanview::{Run, Snapshot};

/// Opens the bytes as a file, and looks at whatever run comes of them.
pub fn open(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    if let Ok((run, _)) = Run::open(&file) {
        assert!(run.figures().work.micros() >= 0);
        let keys = ["", "j j Enter", "w", "v End k", "s s n + Left", "v v j Enter", "w j Enter"][bytes.len() % 7];
        look(Snapshot::new(&run).at(run.wall().scaled(1.0 / (1 + bytes.len() % 2) as f64)).keys(keys));
    }
}

pub fn look(snapshot: Snapshot<'_>) {
    let text = snapshot.size(60, 22).text();
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
}
