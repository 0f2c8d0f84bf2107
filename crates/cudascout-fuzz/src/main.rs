//! Writes each parser's samples to cargo-fuzz's corpus folder.

fn main() {
    let corpus = cudascout_testkit::workspace().join("crates/cudascout-fuzz/fuzz/corpus");
    for parser in cudascout_fuzz::ALL {
        for (index, sample) in (parser.samples)().iter().enumerate() {
            cudascout_testkit::write(corpus.join(parser.name).join(index.to_string()), sample);
        }
    }
}
