//! Small additions to the standard collections.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

/// Returns the items sorted, with duplicates removed.
pub fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_unstable();
    items.dedup();
    items
}

/// A thread-safe cache of computed values.
///
/// The lock is not held while a value is computed, so the computation may itself look up other keys
/// in the same `Memo`.
pub struct Memo<K, V>(Mutex<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + std::hash::Hash, V: Clone> Memo<K, V> {
    /// Returns the cached value for `key`. If there is none yet, calls `compute` and caches its
    /// result.
    pub fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        match self.cached(&key) {
            Some(value) => value,
            None => self.insert(key, compute()),
        }
    }

    fn cached(&self, key: &K) -> Option<V> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(key).cloned()
    }

    fn insert(&self, key: K, value: V) -> V {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert(value).clone()
    }
}
