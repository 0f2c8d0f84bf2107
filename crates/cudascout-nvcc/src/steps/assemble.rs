//! ptxas, through the cache.

use std::fs;

use super::names::{Names, command_key, temporaries};
use super::runner::{Runner, Stop};
use super::script::Step;
use crate::cache::{Mask, Pins};
use crate::call::Uncached;

/// A shorter path might stand in a cubin's machine code by chance.
const SHORTEST_ROOT: usize = 8;

pub fn run(runner: &Runner<'_>, step: &Step, names: &Names<'_>) -> Result<(), Stop> {
    let ptx = fs::read(step.input().ok_or(Uncached::Steps)?)?;
    let files = Vec::from_iter(step.output());
    let held = names.roots_in(&ptx);
    let hidden_ptx = names.in_ptx(Mask::default()).hide(&ptx);
    let can_move = names.roots_in(&hidden_ptx).is_empty()
        && names
            .roots
            .iter()
            .all(|(root, folder)| folder.len() >= SHORTEST_ROOT || !held.contains(&root));

    let key = command_key(step).text(files.len().to_string());
    let (key, mask) = match can_move {
        true => (
            names.with_lengths(key.bytes(&hidden_ptx), names.has_module_id(&ptx), &held),
            names.in_cubin(&held, Mask::default()),
        ),
        false => (key.bytes(&ptx), Mask::default()),
    };
    let mask = temporaries(step, mask);
    if let Some(hidden) = runner.cache.get_step(&key) {
        return runner.restore(step, &hidden.map(|bytes| mask.reveal(bytes)), &files);
    }

    let hidden = runner.run(step, &step.line, &files)?.map(|bytes| mask.hide(bytes));
    let left: Pins = hidden.contents().flat_map(|bytes| names.roots.named_in(bytes)).collect();
    if !can_move || left.is_disjoint(&held) {
        runner.cache.put_step(&key, &hidden);
    }
    Ok(())
}
