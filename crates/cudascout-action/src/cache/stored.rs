//! Converting between a tool's [`Outcome`] and its form in the cache: an [`Entry`] of metadata, and
//! a blob for each output.

use super::Miss;
use crate::blob::Blob;
use crate::digest::Digest;
use crate::facts::{Fact, FactContext};
use crate::outcome::{Outcome, Printed};
use crate::store::Entry;

/// A result as the cache stores it: an entry of metadata, and the contents (blobs) of the outputs
/// that the entry lists.
pub struct Stored {
    pub entry: Entry,
    pub blobs: Vec<Blob>,
}

impl Stored {
    pub fn of(key: Digest, outcome: &Outcome, facts: &[Fact], context: &FactContext<'_>) -> Self {
        let Printed { stdout, stderr } = &outcome.printed;
        let printed = (!outcome.printed.is_empty())
            .then(|| [stdout, stderr].map(|bytes| Blob::new(&**bytes)));
        let hide =
            |fact: &Fact| fact.clone().map_paths(|path| Some(context.roots.to_stored_path(path)));
        let outputs = outcome.outputs.iter().map(|(name, blob)| (name.clone(), blob.digest()));
        let entry = Entry {
            key,
            facts: facts.iter().filter_map(hide).collect(),
            outputs: outputs.collect(),
            printed: printed.as_ref().map(|blobs| blobs.each_ref().map(Blob::digest)),
            milliseconds: (outcome.seconds * 1000.0) as u64,
        };
        let blobs = outcome.outputs.values().chain(printed.iter().flatten()).cloned().collect();
        Self { entry, blobs }
    }
}

/// Moves the facts out of `entry`, and expands their stored paths for this build's folders. Returns
/// a miss if `is_true` rejects any of them.
pub fn take_facts(
    entry: &mut Entry,
    context: &FactContext<'_>,
    is_true: &dyn Fn(&Fact) -> bool,
) -> Result<Vec<Fact>, Miss> {
    let reveal = |fact: Fact| fact.map_paths(|path| context.roots.resolve_stored_path(path));
    let facts: Option<Vec<_>> = std::mem::take(&mut entry.facts).into_iter().map(reveal).collect();
    let facts = facts.ok_or(Miss::Damaged)?;
    let Some(first_invalid) = facts.iter().position(|fact| !is_true(fact)) else {
        return Ok(facts);
    };
    // Prefer a changed file as the reason for the miss. Another fact, such as a changed setting, is
    // reported only if no file has changed.
    let mut file_facts = facts[first_invalid..].iter().filter(|fact| fact.is_about_contents());
    let edited = file_facts.find(|fact| !is_true(fact));
    Err(Miss::FactBroken(edited.unwrap_or(&facts[first_invalid]).clone().into()))
}

/// Rebuilds the outcome that `entry` describes. `blob` loads a blob by its digest.
pub fn outcome_of(
    entry: Entry,
    blob: &dyn Fn(Digest) -> Result<Blob, Miss>,
) -> Result<Outcome, Miss> {
    let read = |digest| blob(digest)?.bytes().map(Vec::from).map_err(|_| Miss::Damaged);
    let mut outcome = Outcome { seconds: entry.milliseconds as f64 / 1000.0, ..Outcome::default() };
    if let Some([stdout, stderr]) = entry.printed {
        outcome.printed = Printed { stdout: read(stdout)?, stderr: read(stderr)? };
    }
    for (name, digest) in entry.outputs {
        outcome.outputs.insert(name, blob(digest)?);
    }
    Ok(outcome)
}
