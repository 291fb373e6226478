#![no_main]

// The first byte chooses the format, so that every input gets past the check of its kind.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    const OPENINGS: [&str; 6] = [
        r#"{"traceEvents":["#,
        r#"{"resourceSpans":["#,
        r#"{"operationName":0,"spans":["#,
        r#"{"jobs":[{"conclusion":"","startedAt":"2026-01-05T07:18:00Z","#,
        "# ninja log v6\n",
        r#"{"Action":"run","Package":"p","Time":"2026-01-05T07:18:00Z","#,
    ];
    if let [format, rest @ ..] = bytes {
        fanview_fuzz::open(&[OPENINGS[usize::from(*format) % OPENINGS.len()].as_bytes(), rest].concat());
    }
});
