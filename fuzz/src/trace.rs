#![no_main]

// The first byte chooses the format, so that every input gets past the check of its kind.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    const OPENINGS: [&str; 3] =
        [r#"{"traceEvents":["#, r#"{"resourceSpans":["#, r#"{"operationName":0,"spans":["#];
    if let [format, rest @ ..] = bytes {
        fanview_fuzz::open(&[OPENINGS[usize::from(*format) % 3].as_bytes(), rest].concat());
    }
});
