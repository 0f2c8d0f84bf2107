//! Lets the run of cicc for sm_80 serve sm_86 and sm_89 too, where their preprocessed source is the same.
//! Only the `.target` line of its PTX is changed.
//!
//! **Why it is right.** NVIDIA defines PTX for one architecture as valid on every higher one, so a result
//! only ever goes from a lower architecture to a higher. That the machine code is also the same as nvcc's
//! cannot be proved, since cicc is closed. It rests on tests, and so is assumed only of the compilers in
//! [`COMPARED`], and only where none of the known differences shows.

use cudascout_action::{Arg, Blob, Outcome, Tool};

use crate::plan::{Kind, MAKES_MODULE_ID, Plan, Step};
use crate::text;

pub const NAME: &str = "share-cicc 1";

/// From the lowest to the highest.
const ALIKE: [&str; 3] = ["compute_80", "compute_86", "compute_89"];

/// The SHA-256 of cicc and of its libdevice, for x86-64 Linux. `share_cicc` in the command's tests has a
/// toolkit for each row, and compares its code for about 500 built-in functions.
const COMPARED: [[&str; 2]; 6] = [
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

/// The maths library computes `sinpif`, `cospif` and `tgammaf` in another way after sm_80. These
/// coefficients in the PTX give them away.
const SIGNS_OF_DIFFERENCE: [&str; 3] = ["0f40233590", "0f4081E0CF", "0fBF17ACC9"];
/// With the first, code can learn the architecture from cicc, and not only from the preprocessor. The others
/// are built in, and become other instructions for each architecture.
const DIFFERING_FUNCTIONS: [&str; 3] = ["__nvvm_reflect", "vabsdiffu2", "vsadu2"];

/// The steps that could serve `step` if their source is the same, the lowest architecture first.
pub fn lenders<'a>(plan: &'a Plan, step: &Step, cicc: &Tool) -> Vec<&'a Step> {
    let place = |step: &Step| ALIKE.iter().position(|arch| step.value("-arch") == Some(arch));
    let was_compared =
        COMPARED.iter().any(|digests| cicc.identity.iter().take(digests.len()).eq(digests))
            && cicc.variables.iter().all(|name| !step.system.has_var(name))
            && !step.has_debug_information()
            && !step.writes_binary_ir();
    // Every other run waits for the one that makes the module ID.
    if !was_compared || step.has(MAKES_MODULE_ID) {
        return Vec::new();
    }
    let is_lender = |other: &&Step| {
        place(other).zip(place(step)).is_some_and(|(theirs, own)| theirs < own)
            && other_args(other).eq(other_args(step))
    };
    let mut lenders = Vec::from_iter(plan.of_kind(Kind::Cicc).filter(is_lender));
    lenders.sort_by_key(|lender| place(lender));
    lenders
}

/// The result of `step`, made from that of a lender with the same `source`. `None` if they may differ.
pub fn borrow(step: &Step, lender: &Step, source: &[u8], lent: &Outcome) -> Option<Outcome> {
    let (from, to) = (lender.value("-arch")?, step.value("-arch")?);
    let [old_target, new_target] = [from, to].map(|arch| arch.replace("compute", "\n.target sm"));
    let name = step.value("-o")?;
    let ptx = lent.outputs.get(name)?.bytes().ok()?;
    if DIFFERING_FUNCTIONS.iter().any(|name| is_used_in(source, name))
        || SIGNS_OF_DIFFERENCE.iter().any(|sign| text::contains(&ptx, sign))
        || [from, &from.replace("compute", "sm")].iter().any(|arch| lent.printed.contains(arch))
    {
        return None;
    }
    // The first such line is cicc's own. Inline assembly comes later.
    let target = memchr::memmem::find(&ptx, old_target.as_bytes())?;
    let ptx = [&ptx[..target], new_target.as_bytes(), &ptx[target + old_target.len()..]].concat();
    let mut borrowed = lent.clone();
    borrowed.outputs.insert(name.to_owned(), Blob::new(ptx));
    Some(borrowed)
}

/// Whether the name stands anywhere but in the toolkit's own declaration of a built-in function.
fn is_used_in(source: &[u8], name: &str) -> bool {
    let is_declaration = |line: &[u8]| {
        line.starts_with(b"__attribute__((device)) __attribute__((cudart_builtin))")
            && !line.contains(&b'{')
    };
    text::lines_with(source, name).any(|(_, line)| !is_declaration(line))
}

/// The arguments that do not say which architecture it is, or who makes the module ID.
fn other_args(step: &Step) -> impl Iterator<Item = &Arg> {
    let is_own = |text: &str| text == MAKES_MODULE_ID || ALIKE.contains(&text);
    step.args.iter().filter(move |arg| !arg.text().is_some_and(is_own))
}
