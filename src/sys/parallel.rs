//! Independent work on every core.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// The results are in the order of `items`.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    // A login node has hundreds of cores, and other users.
    let threads = thread::available_parallelism().map_or(1, usize::from).min(16).min(items.len());
    let next = AtomicUsize::new(0);
    let worker = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        claimed.map_while(|index| Some((index, work(items.get(index)?)))).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(worker)).collect();
        let mut results = worker();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

pub fn join<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    thread::scope(|scope| {
        let helper = scope.spawn(second);
        (first(), helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
