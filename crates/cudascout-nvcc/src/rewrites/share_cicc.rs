//! Reuses cicc's output for sm_80 for sm_86 and sm_89 too, where their preprocessed source is the
//! same. Only the `.target` line of the PTX is changed.
//!
//! **Why it is right.** NVIDIA defines PTX for one architecture as valid on every higher one, so a
//! result only ever goes from a lower architecture to a higher. That the machine code also equals
//! nvcc's cannot be proved, since cicc is closed source. It rests on tests, so it is assumed only
//! for the compilers in [`TESTED_COMPILERS`], and only where none of the known differences shows.

use cudascout_action::{Arg, Blob, Outcome, Tool};

use crate::byte_search;
use crate::plan::{GEN_MODULE_ID_FLAG, Kind, Plan, Step};

pub const NAME: &str = "share-cicc 1";

/// The GPU architectures for which one run of cicc can produce the PTX of all, from the lowest to
/// the highest.
const SHARING_ARCHITECTURES: [&str; 3] = ["compute_80", "compute_86", "compute_89"];

/// The SHA-256 of cicc and of its libdevice, for each x86-64 Linux build on which sharing was
/// tested. The CLI's `share_cicc` test has a toolkit for each row, and compares the code for about
/// 500 built-in functions.
const TESTED_COMPILERS: [[&str; 2]; 6] = [
    // 12.4.131 from conda-forge
    [
        "a35e2f0075aaba2ce67d6ab7a7d596ce9e82136a291c6893aca082a5d3440b98",
        "8c593e48547f85458b6bfbed93a2e6b05484644ccc6b429bb0d8424e06a68b6c",
    ],
    // 12.6.85 from conda-forge
    [
        "5da8cb4352d05e270d289a832dbd079c0c6b34190fbeccd11fcdd32be9fc5426",
        "8c593e48547f85458b6bfbed93a2e6b05484644ccc6b429bb0d8424e06a68b6c",
    ],
    // 12.9.86 from conda-forge
    [
        "fa75b7525f829351c80c472d8506367b3b1748e243c8f034f6fa66590c9cea89",
        "9e84b504f25d26ec775ef91f7122e68dac77fa1f776f1044128f5028356265d8",
    ],
    // 13.0.88 from PyPI
    [
        "475a9486f1ccc9408323cc75ea2fa11599f08e9dee137bb7ac7150ce5208c425",
        "91334d6e12748f6cb5bbf0a1cd965a56bcd93dc4f496d2e5c5f8c6e523094356",
    ],
    // 13.2.51 from conda-forge
    [
        "c2faacc18a59ea1eca662593a94f01ef5b389c2205359ed71ff516944ff10a80",
        "0c6b4d4e4c033e2faffcc6f671c68fec5e813020845a5a08f1dbdd35c19629d6",
    ],
    // 13.5.37 from PyPI
    [
        "95142a6eed9727e37f935e863f74730a29e07e0c77cfe71ad36f35e8e29978ef",
        "7e46db290976f7d8988b85c8820a135595ede636faa1ca7de63e67f8c775456f",
    ],
];

/// Coefficients that reveal `sinpif`, `cospif` or `tgammaf` in PTX. The maths library computes
/// those differently after sm_80.
const SIGNS_OF_DIFFERENCE: [&str; 3] = ["0f40233590", "0f4081E0CF", "0fBF17ACC9"];
/// Functions that prevent sharing. `__nvvm_reflect` lets code ask cicc for the architecture without
/// the preprocessor. The others are built-ins that compile to different instructions for each
/// architecture.
const DIFFERING_FUNCTIONS: [&str; 3] = ["__nvvm_reflect", "vabsdiffu2", "vsadu2"];

/// Returns the cicc steps whose output `step` could reuse if their preprocessed source is the same,
/// lowest architecture first.
pub fn donors<'a>(plan: &'a Plan, step: &Step, cicc: &Tool) -> Vec<&'a Step> {
    let position = |step: &Step| {
        SHARING_ARCHITECTURES.iter().position(|arch| step.value("-arch") == Some(arch))
    };
    let is_tested =
        TESTED_COMPILERS.iter().any(|digests| cicc.identity.iter().take(digests.len()).eq(digests))
            && cicc.variables.iter().all(|name| !step.system.has_var(name))
            && !step.has_debug_information()
            && !step.writes_binary_ir();
    // The step that generates the module ID must run itself, since every other run waits for it.
    if !is_tested || step.has(GEN_MODULE_ID_FLAG) {
        return Vec::new();
    }
    let is_donor = |other: &&Step| {
        position(other).zip(position(step)).is_some_and(|(other, this)| other < this)
            && other_args(other).eq(other_args(step))
    };
    let mut donors = Vec::from_iter(plan.of_kind(Kind::Cicc).filter(is_donor));
    donors.sort_by_key(|donor| position(donor));
    donors
}

/// Returns the result of `step`, made by changing the `.target` line in the PTX that `donor`
/// compiled from the same `source`. Returns `None` if cicc might compile it differently for the two
/// architectures.
pub fn retarget(step: &Step, donor: &Step, source: &[u8], donated: &Outcome) -> Option<Outcome> {
    let (from, to) = (donor.value("-arch")?, step.value("-arch")?);
    let [old_target, new_target] = [from, to].map(|arch| arch.replace("compute", "\n.target sm"));
    let name = step.value("-o")?;
    let ptx = donated.outputs.get(name)?.bytes().ok()?;
    if DIFFERING_FUNCTIONS.iter().any(|name| is_used_in(source, name))
        || SIGNS_OF_DIFFERENCE.iter().any(|sign| byte_search::contains(&ptx, sign))
        || [from, &from.replace("compute", "sm")].iter().any(|arch| donated.printed.contains(arch))
    {
        return None;
    }
    // The first `.target` line is cicc's own. Any from inline assembly come later.
    let target = memchr::memmem::find(&ptx, old_target.as_bytes())?;
    let ptx = [&ptx[..target], new_target.as_bytes(), &ptx[target + old_target.len()..]].concat();
    let mut retargeted = donated.clone();
    retargeted.outputs.insert(name.to_owned(), Blob::new(ptx));
    Some(retargeted)
}

/// Returns whether `name` appears in `source` outside the toolkit's declaration of that built-in
/// function.
fn is_used_in(source: &[u8], name: &str) -> bool {
    let is_declaration = |line: &[u8]| {
        line.starts_with(b"__attribute__((device)) __attribute__((cudart_builtin))")
            && !line.contains(&b'{')
    };
    byte_search::lines_with(source, name).any(|(_, line)| !is_declaration(line))
}

/// Returns a cicc step's arguments, except the architecture and the flag that generates the module
/// ID.
fn other_args(step: &Step) -> impl Iterator<Item = &Arg> {
    let is_ignored =
        |text: &str| text == GEN_MODULE_ID_FLAG || SHARING_ARCHITECTURES.contains(&text);
    step.args.iter().filter(move |arg| !arg.text().is_some_and(is_ignored))
}
