//! What code does with a path that `__FILE__` put into it.
//!
//! A path that is only printed shows in the output as it is, where it can be found. One that code
//! computes with, as in `sizeof(__FILE__)`, may leave no trace, and ties the result to its folder.

use cudascout_base::Memo;
use memchr::memmem;

/// The functions that print a path from where it lies, so that it stays whole in the output.
const PRINTERS: [&str; 4] = ["__assert_fail", "__assertfail", "printf", "fprintf"];
/// The functions and types that only put a path in a message, besides those that return nothing. The
/// host compiler may copy it there in pieces.
const REPORTERS: [&str; 6] =
    ["snprintf", "Debug", "MessageLogger", "TorchLibraryInit", "GetCheckFailure", "no_device_code"];
/// How far back the call around a path is looked for.
const LONGEST_CALL: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PathUse {
    /// It is printed.
    Reported,
    /// It goes into a message, or to a host function that returns nothing. So it cannot change the GPU
    /// code unseen.
    OnHost,
    Computed,
}

/// Judges the paths in one preprocessed text.
pub struct Judge<'a> {
    text: &'a str,
    on_host: Memo<String, bool>,
}

impl<'a> Judge<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, on_host: Memo::default() }
    }

    /// `at` is a quote in a string literal, or at its start.
    pub fn use_at(&self, at: usize) -> PathUse {
        let start = opening_quote(&self.text[..=at]).unwrap_or(at);
        let mut line_starts = memchr::memchr_iter(
            b'\n',
            &self.text.as_bytes()[start.saturating_sub(LONGEST_CALL)..start],
        );
        let from = line_starts.next().map_or(0, |at| start.saturating_sub(LONGEST_CALL) + at);
        let lines = self.text[from..start].lines().filter(|line| !line.starts_with('#'));
        let before = without_strings(&lines.collect::<Vec<_>>().join(" "));
        let before = before.trim_end();

        let after = self.text[start + 1..]
            .match_indices('"')
            .find(|(at, _)| !self.text[..=start + at].ends_with('\\'));
        let after = after.map_or("", |(at, _)| self.text[start + at + 2..].trim_start());
        let is_argument =
            before.ends_with(['(', ',', '<']) && after.starts_with([',', ')', '"', '<', ';', '#']);
        let callee = callee(before);
        if !is_argument {
            PathUse::Computed
        } else if before.ends_with("<<") {
            let is_on_host = self.on_host.get("<<".to_owned(), || !self.streams_text_on_device());
            if is_on_host { PathUse::OnHost } else { PathUse::Computed }
        } else if PRINTERS.contains(&callee) {
            PathUse::Reported
        } else if before.trim_end_matches([',', ' ']).ends_with("__func__")
            || REPORTERS.contains(&callee)
            || self.on_host.get(callee.to_owned(), || self.is_void_on_host(callee))
        {
            PathUse::OnHost
        } else {
            PathUse::Computed
        }
    }

    /// Whether GPU code has a `<<` that takes a string.
    fn streams_text_on_device(&self) -> bool {
        memmem::find_iter(self.text.as_bytes(), "operator<<").any(|at| {
            let head = self.text[..at].rsplit([';', '{', '}']).next().unwrap_or_default();
            let parameters = self.text[at..].split(')').next().unwrap_or_default();
            head.contains("device") && parameters.contains("char")
        })
    }

    fn is_void_on_host(&self, name: &str) -> bool {
        let declaration = format!("void {name}(");
        let mut heads = memmem::find_iter(self.text.as_bytes(), &declaration)
            .map(|at| self.text[..at].rsplit([';', '{', '}']).next().unwrap_or_default())
            .peekable();
        let may_fold = |head: &str| {
            ["device", "constexpr", "consteval"].iter().any(|word| head.contains(word))
        };
        !name.is_empty() && heads.peek().is_some() && !heads.any(may_fold)
    }
}

/// The last quote that is not escaped.
fn opening_quote(text: &str) -> Option<usize> {
    text.rmatch_indices('"').map(|(at, _)| at).find(|at| !text[..*at].ends_with('\\'))
}

/// Code less its string literals, whose brackets would mislead. It is read from its end.
fn without_strings(mut code: &str) -> String {
    let mut pieces = Vec::new();
    while let Some(closing) = opening_quote(code) {
        pieces.push(&code[closing + 1..]);
        code = &code[..opening_quote(&code[..closing]).unwrap_or(0)];
    }
    [code].into_iter().chain(pieces.into_iter().rev()).collect()
}

/// The name before the bracket that is still open at the end of the code. In `Type name(`, that is
/// the type.
fn callee(code: &str) -> &str {
    let mut depth = 0;
    let open = code.rfind(|character| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth < 0 || character == ';'
    });
    let head = code[..open.filter(|_| depth < 0).unwrap_or(0)].trim_end();
    let mut names = head.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let (name, before) = (names.next().unwrap_or_default(), names.next().unwrap_or_default());
    let is_declared =
        head[..head.len() - name.len()].ends_with(' ') && before.starts_with(char::is_uppercase);
    if is_declared { before } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_that_goes_into_a_message_is_harmless() {
        let declarations = "inline void check(int, const char *) {}\n\
            __attribute__((device)) inline\nvoid note(const char *);\nconstexpr int hash(const char *);\n";
        for (code, expected) in [
            (
                "__assert_fail (\n# 5 \"k.cu\"\n\"f(x\"\n# 5 \"k.cu\" 3 4\n, \"/p\", 5);",
                PathUse::Reported,
            ),
            ("std::cerr << \"at \" \"/p\" << 1;", PathUse::OnHost),
            ("throw Error({__func__, \"/p\", 1});", PathUse::OnHost),
            ("printf(\"%s (\", \"in \\\"/p\\\"\");", PathUse::Reported),
            ("static TorchLibraryInit ops(f(), \"/p\", 1);", PathUse::OnHost),
            ("check(f(1, \")\"), \"/p\");", PathUse::OnHost),
            ("note(\"/p\");", PathUse::Computed),
            ("device L &operator<<(L &, const char *); l << \"/p\";", PathUse::Computed),
            ("printf(\"%d\", hash(\"/p\"));", PathUse::Computed),
            ("printf(\"%d\", sizeof \"/p\");", PathUse::Computed),
            ("printf(\"%c\", \"/p\"[1]);", PathUse::Computed),
            ("char name[] = \"/p\";", PathUse::Computed),
        ] {
            let text = format!("{declarations}{code}");
            assert_eq!(Judge::new(&text).use_at(text.find("\"/p").unwrap()), expected, "{code}");
        }
    }
}
