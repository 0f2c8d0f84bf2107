//! Small additions to the standard collections.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

/// The items, sorted and each once.
pub fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_unstable();
    items.dedup();
    items
}

/// Answers that are worked out once. Working one out may ask the same memo for another.
pub struct Memo<K, V>(Mutex<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + std::hash::Hash, V: Clone> Memo<K, V> {
    /// The answer for `key`, from `compute` the first time.
    pub fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        match self.known(&key) {
            Some(answer) => answer,
            None => self.learn(key, compute()),
        }
    }

    fn known(&self, key: &K) -> Option<V> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(key).cloned()
    }

    fn learn(&self, key: K, answer: V) -> V {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert(answer).clone()
    }
}
