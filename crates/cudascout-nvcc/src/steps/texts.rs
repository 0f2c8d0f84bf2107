//! The preprocessor, through the cache.
//!
//! A text is megabytes long, so only what was learned from it is kept. That is enough to look up
//! the later steps. The text is made again if one of them has to run.

use std::fs;
use std::path::PathBuf;

use cudascout_store::Digest;

use super::preprocessed::Preprocessed;
use super::runner::{Runner, Stop};
use super::script::{Kind, Step};
use crate::cache::{Disk, Entry, Inputs, Key, Manifest, Roots, holds};
use crate::call::Uncached;

/// The end of `__CUDA_ARCH_LIST__`, by which alone a text can know of the other architectures.
const LIST: &str = "ARCH_LIST";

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
    /// What there is to keep, if it is not from the cache.
    new: Option<Entry>,
}

impl<'a> Texts<'a> {
    pub fn get(runner: &'a Runner<'a>, roots: &'a Roots, key: &Key) -> Result<Self, Stop> {
        // The build's own view of the disk may be older than this compile.
        let disk = Disk::default();
        let steps: Vec<_> = runner.script.of(Kind::Preprocess).collect();
        let texts = runner.each(&steps, |&step| {
            let is_keyed = |word: &&String| {
                !word.starts_with("-D__CUDA_ARCH_LIST__=") && Some(word.as_str()) != step.output()
            };
            let key =
                step.words.iter().filter(is_keyed).fold(key.without_architectures(), Digest::text);
            if let Ok((_, entry)) = runner.cache.find(&key, roots, &disk)
                && let Some(learned) = Preprocessed::decode(&entry.files[0])
            {
                runner.restore(step, &entry, &[])?;
                return Ok(Text { step, key, learned, new: None });
            }
            let (learned, entry) = preprocess(runner, roots, step)?;
            let new = Some(Entry { files: vec![learned.encode()], ..entry });
            Ok(Text { step, key, learned, new })
        })?;
        Ok(Self { runner, roots, texts })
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

    /// Sees that the file which a step reads is there.
    pub fn write_for(&self, reader: &Step) -> Result<(), Stop> {
        let text = self.input_of(reader).ok_or(Uncached::Steps)?;
        let is_there = fs::exists(reader.input().ok_or(Uncached::Steps)?)?;
        if is_there || preprocess(self.runner, self.roots, text.step)?.0 == text.learned {
            return Ok(());
        }
        Err(Uncached::Unsettled.into())
    }

    /// Keeps the new ones for other lists of architectures, in this folder. `inputs` are those of all.
    pub fn keep(&self, inputs: &Inputs) {
        let Runner { call, cache, .. } = self.runner;
        let may_use_list = inputs.read.iter().any(|file| {
            let scan = cache.disk.scan(&file.path, file.stamp.clone());
            scan.is_none_or(|scan| holds(scan.text.as_bytes(), LIST))
        });
        if may_use_list || call.flags.iter().any(|flag| flag.value.contains(LIST)) {
            return;
        }
        let manifest =
            Manifest { inputs: inputs.clone(), prerequisites: Vec::new(), pins: self.roots.all() };
        for text in &self.texts {
            if let Some(entry) = &text.new {
                cache.keep(&text.key, self.roots, &manifest, entry.clone());
            }
        }
    }

    fn input_of(&self, reader: &Step) -> Option<&Text<'a>> {
        self.texts.iter().find(|text| text.step.output() == reader.input())
    }
}

fn preprocess(
    runner: &Runner<'_>,
    roots: &Roots,
    step: &Step,
) -> Result<(Preprocessed, Entry), Stop> {
    let entry = runner.run(step, &step.line, &[step.output().ok_or(Uncached::Steps)?])?;
    Ok((Preprocessed::read(&entry.files[0], roots)?, entry))
}
