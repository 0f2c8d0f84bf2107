//! Sorting that is compiled once. The standard sorts and sorted collections are compiled anew for
//! each type and key, which would be a quarter of the time that build scripts wait for cudascout.

use std::cmp::Ordering;

/// Sorting by a key.
pub trait Order<T> {
    /// A stable sort. No key is worked out for a list of one.
    fn order_by<K: Ord>(&mut self, key: impl Fn(&T) -> K);
}

impl<T> Order<T> for [T] {
    fn order_by<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        let order = sorted_indices(self.len(), &|a, b| key(&self[a]).cmp(&key(&self[b])));
        arrange(order, &mut |a, b| self.swap(a, b));
    }
}

/// The items in order, each once.
pub fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut all = Vec::new();
    for item in items {
        all.push(item);
    }
    let order = sorted_indices(all.len(), &|a, b| all[a].cmp(&all[b]));
    arrange(order, &mut |a, b| all.swap(a, b));
    all.dedup();
    all
}

fn sorted_indices(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut indices: Vec<_> = (0..count).collect();
    indices.sort_by(|a, b| compare(*a, *b));
    indices
}

/// Brings the item at `order[place]` to each place, one cycle of the permutation at a time.
fn arrange(mut order: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..order.len() {
        let mut place = start;
        while order[place] != start {
            let from = std::mem::replace(&mut order[place], place);
            swap(place, from);
            place = from;
        }
        order[place] = place;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn both_agree_with_the_standard_library(items: Vec<(bool, i8)>) {
            let (mut ours, mut theirs) = (items.clone(), items.clone());
            ours.order_by(|item| item.1 / 16);
            theirs.sort_by_key(|item| item.1 / 16);
            assert_eq!(ours, theirs);
            let set = std::collections::BTreeSet::from_iter(&items);
            assert_eq!(distinct(&items), Vec::from_iter(set));
        }
    }
}
