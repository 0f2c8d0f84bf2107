//! The preprocessor, through the cache.
//!
//! A *text* is its output for one architecture, or for the host. That is megabytes long, so only what
//! was learned from it is kept, which is enough to look up the later steps.
//! The text is made again if one of them has to run.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use cudascout_store::Digest;

use super::preprocessed::Preprocessed;
use super::runner::{Runner, Stop};
use super::script::{Kind, Step};
use crate::cache::{Disk, Entry, Inputs, Key, Manifest, Roots};
use crate::call::Uncached;

/// nvcc passes the list of all architectures in this flag. A source that never expands the macro
/// gives the same text for any list.
const LIST: &str = "-D__CUDA_ARCH_LIST__=";
/// Defines the macro so that expanding it is an error: pasting `a` and `+` makes no valid token.
const LIST_IS_AN_ERROR: &str = "'-D__CUDA_ARCH_LIST__=a##+' -Wfatal-errors";

/// The source as each architecture sees it, and as the host does.
pub struct Texts<'a> {
    runner: &'a Runner<'a>,
    roots: &'a Roots,
    texts: Vec<Text<'a>>,
}

struct Text<'a> {
    step: &'a Step,
    key: Digest,
    learned: Preprocessed,
    /// The entry to store, if the preprocessor ran and did not use the list.
    new: Option<Entry>,
}

impl<'a> Texts<'a> {
    pub fn get(runner: &'a Runner<'a>, roots: &'a Roots, key: &Key) -> Result<Self, Stop> {
        // The cache's own `Disk` remembers files from earlier in the build, which may have changed since.
        let (disk, uses_list) = (Disk::default(), AtomicBool::new(false));
        let steps: Vec<_> = runner.script.of(Kind::Preprocess).collect();
        let text_of = |&step: &&'a Step| {
            let is_keyed =
                |word: &&String| !word.starts_with(LIST) && Some(word.as_str()) != step.output();
            let key =
                step.words.iter().filter(is_keyed).fold(key.without_architectures(), Digest::text);
            if let Ok((_, entry)) = runner.cache.find(&key, roots, &disk)
                && let Some(learned) = Preprocessed::decode(&entry.files[0])
            {
                runner.restore(step, &entry, &[])?;
                return Ok(Text { step, key, learned, new: None });
            }
            // Once a text has failed without the list, nvcc's own line is run, and nothing is stored.
            if let Some(line) = without_list(step).filter(|_| !uses_list.load(Ordering::Relaxed))
                && let Ok((learned, entry)) = preprocess(runner, roots, step, &line)
            {
                let new = Some(Entry { files: vec![learned.encode()], ..entry });
                return Ok(Text { step, key, learned, new });
            }
            uses_list.store(true, Ordering::Relaxed);
            let (learned, _) = preprocess(runner, roots, step, &step.line)?;
            Ok(Text { step, key, learned, new: None })
        };
        Ok(Self { runner, roots, texts: runner.each(&steps, |_| true, text_of)? })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Preprocessed> {
        self.texts.iter().map(|text| &text.learned)
    }

    /// Each header that was entered, and whether it is the system's.
    pub fn headers(&self) -> impl Iterator<Item = &(PathBuf, bool)> {
        self.iter().flat_map(|text| &text.headers)
    }

    pub fn read_by(&self, reader: &Step) -> Option<&Preprocessed> {
        self.input_of(reader).map(|text| &text.learned)
    }

    /// Runs the preprocessor, if the text that a step reads came from the cache and has no file yet.
    pub fn write_for(&self, reader: &Step) -> Result<(), Stop> {
        let Text { step, learned, .. } = self.input_of(reader).ok_or(Uncached::Steps)?;
        let is_there = fs::exists(reader.input().ok_or(Uncached::Steps)?)?;
        if is_there || preprocess(self.runner, self.roots, step, &step.line)?.0 == *learned {
            return Ok(());
        }
        Err(Uncached::Unsettled.into())
    }

    /// Stores the new results, for this folder only. `inputs` covers the headers of every text.
    pub fn keep(&self, inputs: &Inputs) {
        let manifest =
            Manifest { inputs: inputs.clone(), prerequisites: Vec::new(), pins: self.roots.all() };
        for text in &self.texts {
            if let Some(entry) = &text.new {
                self.runner.cache.keep(&text.key, self.roots, &manifest, entry.clone());
            }
        }
    }

    fn input_of(&self, reader: &Step) -> Option<&Text<'a>> {
        self.texts.iter().find(|text| text.step.output() == reader.input())
    }
}

/// The step's line, made to fail if the text depends on the list of architectures.
fn without_list(step: &Step) -> Option<String> {
    let [flag] = Vec::from_iter(step.words.iter().filter(|word| word.starts_with(LIST)))[..] else {
        return None;
    };
    let (before, after) = step.line.split_once(&format!(" {flag} "))?;
    Some(format!("{before} {LIST_IS_AN_ERROR} {after}"))
}

fn preprocess(
    runner: &Runner<'_>,
    roots: &Roots,
    step: &Step,
    line: &str,
) -> Result<(Preprocessed, Entry), Stop> {
    let entry = runner.run(step, line, &[step.output().ok_or(Uncached::Steps)?])?;
    Ok((Preprocessed::read(&entry.files[0], roots)?, entry))
}
