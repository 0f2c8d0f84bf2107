use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

/// Answers that are worked out once. Working one out may ask the same memo for another.
pub(crate) struct Memo<K, V>(Mutex<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + std::hash::Hash, V: Clone> Memo<K, V> {
    pub fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        let answers = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = answers().get(&key).cloned();
        known.unwrap_or_else(|| {
            let answer = compute();
            answers().entry(key).or_insert(answer).clone()
        })
    }
}
