//! The conversions to and from 8-bit floats, for which sm_89 has instructions and sm_80 has none.
//!
//! `cuda_fp8.hpp` gives them other bodies for sm_89. Many sources include that header and convert
//! nothing, and those bodies are then all that keeps sm_89 from sharing a run of cicc with sm_80.

use std::fs;
use std::ops::Range;

use memchr::memmem;

use super::script::Step;
use crate::cache::{Entry, holds};

const HEADER: &str = "/cuda_fp8.hpp";
const CONVERSIONS: [&str; 6] = [
    "__nv_cvt_float_to_fp8",
    "__nv_cvt_float2_to_fp8x2",
    "__nv_cvt_halfraw_to_fp8",
    "__nv_cvt_halfraw2_to_fp8x2",
    "__nv_cvt_fp8_to_halfraw",
    "__nv_cvt_fp8x2_to_halfraw2",
];
/// cicc names a local variable by its line in the preprocessed text, which the bodies shift.
const NUMBERED_BY_LINE: &str = "__cuda_local_var_";

/// Splits preprocessed text into the conversions' bodies and the rest.
pub fn take_bodies(text: &str) -> (String, String) {
    let (mut bodies, mut rest, mut done) = (String::new(), String::new(), 0);
    for start in memmem::find_iter(text.as_bytes(), "__nv_cvt_") {
        if start >= done
            && let Some(body) = body_after(text, start)
            && ends_in_header(&text[..start])
        {
            rest += &text[done..body.start];
            bodies += &text[body.clone()];
            done = body.end;
        }
    }
    (bodies, rest + &text[done..])
}

/// Whether a run of cicc that has just ended would have given the same with any other bodies.
/// Beside the PTX, cicc writes each function that the GPU code needs to a file, as C. A warning
/// about the header may be about a body.
pub fn was_unneeded(step: &Step, result: &Entry) -> bool {
    let needed = step.value("--gen_device_file_name").and_then(|file| fs::read(file).ok());
    // A file that lacks even the kernels would prove nothing.
    needed.is_some_and(|needed| {
        holds(&needed, "__global__") && !CONVERSIONS.iter().any(|name| holds(&needed, name))
    }) && !result.contents().any(|bytes| holds(bytes, NUMBERED_BY_LINE) || holds(bytes, HEADER))
}

/// The braces and all between them, if the name here is that of a conversion which is being defined.
/// The header indents all that is inside a function.
fn body_after(text: &str, start: usize) -> Option<Range<usize>> {
    let open = start + text[start..].find(['{', ';'])?;
    let (name, _) = text[start..open].split_once('(')?;
    let is_indented = text[..start].rsplit('\n').next()?.starts_with(char::is_whitespace);
    if is_indented || !CONVERSIONS.contains(&name) || !text[open..].starts_with('{') {
        return None;
    }
    Some(open..open + text[open..].find("\n}")? + 2)
}

/// Whether the last marker in this text names NVIDIA's header. A marker is `# LINE "PATH" FLAGS`.
fn ends_in_header(text: &str) -> bool {
    let path = text.rsplit_once("\n# ").and_then(|(_, marker)| marker.split('"').nth(1));
    path.is_some_and(|path| path.ends_with(HEADER))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(file: &str, name: &str, body: &str) -> String {
        format!("\n# 10 \"/cuda/{file}\" 3\nstatic int\n{name}(float x) {{\n{body}\n}}\nint below;")
    }

    #[test]
    fn texts_that_differ_only_in_a_conversion_have_one_rest() {
        let taken = |body| take_bodies(&text("cuda_fp8.hpp", "__nv_cvt_float_to_fp8", body));
        let (bodies, rest) = taken("  if (x) {\n  }\n  slow();");
        assert_eq!(bodies, "{\n  if (x) {\n  }\n  slow();\n}");
        assert!(rest.ends_with("(float x) \nint below;"), "{rest}");
        assert_eq!(taken("# 14 \"/cuda/cuda_fp8.hpp\" 3\n  fast();").1, rest);
    }

    #[test]
    fn other_files_other_functions_declarations_and_calls_stay_whole() {
        for text in [
            text("mine.h", "__nv_cvt_float_to_fp8", "  mine();"),
            text("cuda_fp8.hpp", "__nv_cvt_double_to_fp8", "  other();"),
            text("cuda_fp8.hpp", "__nv_cvt_float_to_fp8(float x);\nf", "  other();"),
            text("cuda_fp8.hpp", "f", "  if (__nv_cvt_float_to_fp8(x)) {\n  }"),
        ] {
            assert_eq!(take_bodies(&text), (String::new(), text));
        }
    }
}
