//! Sorting short lists. The standard sort is compiled anew for each place that calls it, which
//! was a seventh of the time that build scripts wait for this crate; here it is compiled once.

use std::cmp::Ordering;

/// Sorting by a key.
pub trait Order<T> {
    /// A stable sort that works out each key once, and none for a list of one.
    fn order_by<K: Ord>(&mut self, key: impl FnMut(&T) -> K);
}

impl<T> Order<T> for Vec<T> {
    fn order_by<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        if self.len() < 2 {
            return;
        }
        let (mut keys, mut items) = (Vec::new(), Vec::new());
        for item in self.drain(..) {
            keys.push(key(&item));
            items.push(Some(item));
        }
        for index in sorted_indices(keys.len(), &|a, b| keys[a].cmp(&keys[b])) {
            self.push(items[index].take().expect("each index comes once"));
        }
    }
}

fn sorted_indices(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut indices: Vec<_> = (0..count).collect();
    indices.sort_by(|a, b| compare(*a, *b));
    indices
}
