#![no_main]

use fanview::event::{Branch, Event, Kind, Time};
use fanview::{Run, Snapshot};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (text, mut run) = (String::from_utf8_lossy(bytes), Run::new("fuzz"));
    let mut branch = Branch::new(1);
    branch.label = Some(text.as_ref().into());
    let line = |text| serde_json::json!({"t": 0, "event": "output", "branch": 1, "text": text}).to_string();
    run.extend([Event { t: Time::ZERO, kind: Kind::Start(branch) }]);
    run.extend(text.split('|').map(|text| line(text).parse::<Event>().unwrap()));
    fanview_fuzz::look(
        Snapshot::new(&run).keys(["j", "j Enter", "j Enter / a Enter"][bytes.len() % 3]),
    );
});
