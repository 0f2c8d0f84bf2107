#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    (cudascout_fuzz::WHEELS.check)(bytes);
});
