//! Small additions to the standard collections.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

/// The items, sorted and each once.
pub fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_unstable();
    items.dedup();
    items
}

/// A stable sort that works out each key once.
///
/// The standard one is compiled anew for each use, and users pay for that whenever they compile a
/// build script. Here only a list of places is sorted, by code that is compiled once.
pub fn sort_by_key<T, K: Ord>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    let keys = Vec::from_iter(items.iter().map(key));
    let mut unsorted = Vec::from_iter(items.drain(..).map(Some));
    for place in sorted_places(keys.len(), &|a, b| keys[a].cmp(&keys[b])) {
        items.extend(unsorted[place].take());
    }
}

fn sorted_places(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut places = Vec::from_iter(0..count);
    places.sort_by(|a, b| compare(*a, *b));
    places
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_with_equal_keys_keep_their_order() {
        let mut numbers = Vec::from_iter((0..100).rev());
        let mut expected = numbers.clone();
        expected.sort_by_key(|number| number % 7);
        sort_by_key(&mut numbers, |number| number % 7);
        assert_eq!(numbers, expected);
    }
}
