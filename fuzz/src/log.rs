#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fanview_fuzz::open(bytes));
