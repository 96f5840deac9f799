#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| gpushim::fuzzing::arguments(bytes));
