#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    (cudascout_fuzz::NVCC_STEPS.check)(bytes);
});
