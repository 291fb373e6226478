#![no_main]

use fanview::event::{Branch, Event, Kind, Time};
use fanview::{Run, Snapshot};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (text, mut run) = (String::from_utf8_lossy(bytes), Run::new("fuzz"));
    let mut branch = Branch::new(1);
    branch.label = Some(text.as_ref().into());
    let pieces = text.split('|').map(|text| Kind::Output {
        branch: Some(1.into()),
        text: text.into(),
        omitted: 0,
    });
    run.extend(
        [Kind::Start(branch)].into_iter().chain(pieces).map(|kind| Event { t: Time::ZERO, kind }),
    );
    fanview_fuzz::look(
        Snapshot::new(&run).keys(["j", "j Enter", "j Enter / a Enter"][bytes.len() % 3]),
    );
});
