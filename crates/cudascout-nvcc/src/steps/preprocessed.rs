//! What the preprocessor made of a source, for one architecture or for the host.

use std::path::PathBuf;

use cudascout_store::Digest;
use memchr::memmem;

use super::fp8;
use super::path_use::{Judge, PathUse};
use crate::cache::{Pins, Roots, holds, text_of};
use crate::call::Uncached;

#[derive(Debug, Default, PartialEq)]
pub struct Preprocessed {
    /// Of the text with the roots hidden, less the bodies of the FP8 conversions.
    pub digest: String,
    /// Of those bodies, if it has any.
    pub fp8_digest: Option<String>,
    /// Each header that was entered, and whether it is the system's.
    pub headers: Vec<(PathBuf, bool)>,
    /// The roots whose paths may change the GPU code unseen.
    pub device_pins: Pins,
    /// Those whose paths may change the host code so.
    pub host_pins: Pins,
    /// Whether it can learn its architecture from cicc, and not only from the preprocessor.
    pub asks_for_architecture: bool,
}

impl Preprocessed {
    pub fn read(bytes: &[u8], roots: &Roots) -> Result<Self, Uncached> {
        let text = text_of(bytes);
        let (fp8_bodies, rest) = fp8::take_bodies(&text);
        let mut learned = Self {
            headers: headers(&text)?,
            asks_for_architecture: holds(bytes, "__nvvm_reflect"),
            ..Self::default()
        };
        let digest = learned.hash_and_pin(&rest, roots);
        // Bytes that are not UTF-8, as in a Latin-1 string, all look alike in the text.
        learned.digest = if text.as_bytes() == bytes { digest } else { digest.bytes(bytes) }.hex();
        if !fp8_bodies.is_empty() {
            learned.fp8_digest = Some(learned.hash_and_pin(&fp8_bodies, roots).hex());
        }
        Ok(learned)
    }

    /// Hashes a part of the text with the roots hidden, and pins those that it may compute with.
    fn hash_and_pin(&mut self, text: &str, roots: &Roots) -> Digest {
        let judge = Judge::new(text);
        let (mut digest, mut done) = (Digest::default(), 0);
        for quote in memmem::find_iter(text.as_bytes(), "\"/") {
            let path = &text[quote + 1..];
            let path = &path[..memchr::memchr2(b'"', b'\n', path.as_bytes()).unwrap_or(0)];
            let line = memchr::memrchr(b'\n', &text.as_bytes()[..quote]).map_or(0, |at| at + 1);
            let is_marker = text[line..].starts_with("# ");
            // With `-g`, one marker names the current folder. Only debug information uses it.
            let (hidden, length) = match roots.split(path) {
                _ if is_marker && path.ends_with("//") => (usize::MAX, path.len()),
                Some((root, rest)) => (root, path.len() - rest.len()),
                None => continue,
            };
            digest = digest.text(&text[done..quote]).bytes(&hidden.to_le_bytes());
            done = quote + 1 + length;
            match (!is_marker).then(|| judge.use_at(quote)) {
                Some(PathUse::Computed) => _ = self.device_pins.insert(hidden),
                Some(PathUse::OnHost) => _ = self.host_pins.insert(hidden),
                Some(PathUse::Reported) | None => {}
            }
        }
        digest.text(&text[done..])
    }

    /// A line for each field, and then one for each header.
    pub fn encode(&self) -> Vec<u8> {
        let numbers = |pins: &Pins| pins.iter().map(|pin| format!("{pin} ")).collect();
        let fields = [
            self.digest.clone(),
            self.fp8_digest.clone().unwrap_or_default(),
            numbers(&self.device_pins),
            numbers(&self.host_pins),
            self.asks_for_architecture.to_string(),
        ];
        let headers =
            self.headers.iter().map(|(path, is_system)| format!("{is_system} {}", path.display()));
        Vec::from_iter(fields.into_iter().chain(headers)).join("\n").into_bytes()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let pins =
            |line: &str| line.split_whitespace().map(|pin| pin.parse().ok()).collect::<Option<_>>();
        let header = |line: &str| {
            let (is_system, path) = line.split_once(' ')?;
            Some((path.into(), is_system.parse().ok()?))
        };
        let mut lines = str::from_utf8(bytes).ok()?.lines();
        Some(Self {
            digest: lines.next()?.to_owned(),
            fp8_digest: Some(lines.next()?.to_owned()).filter(|digest| !digest.is_empty()),
            device_pins: pins(lines.next()?)?,
            host_pins: pins(lines.next()?)?,
            asks_for_architecture: lines.next()?.parse().ok()?,
            headers: lines.map(header).collect::<Option<_>>()?,
        })
    }
}

/// Reads the markers `# LINE "PATH" FLAGS`. Like nvcc, it takes each at line 1, even one that
/// `#line` made. Flag 3 says that the file is the system's.
fn headers(text: &str) -> Result<Vec<(PathBuf, bool)>, Uncached> {
    let mut headers = Vec::new();
    for at in memmem::find_iter(text.as_bytes(), "\n# 1 \"") {
        let marker = text[at + 6..].lines().next().unwrap_or_default();
        let Some((path, flags)) = marker.rsplit_once('"') else { continue };
        if !path.starts_with('<') && !path.ends_with("//") {
            if path.contains(|c: char| c == '\\' || c == '\u{fffd}' || c.is_control()) {
                return Err(Uncached::Characters);
            }
            headers.push((path.into(), flags.contains('3')));
        }
    }
    Ok(headers)
}
