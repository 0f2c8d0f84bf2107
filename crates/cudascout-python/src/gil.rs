//! Running Rust code with the GIL released, safely with respect to `os.fork`.
//!
//! The child of a fork has only one thread. If another thread held a lock at that moment, whether
//! cudascout's or the dynamic loader's, the child would wait for it forever. So a fork waits until
//! no thread is running cudascout's code.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use pyo3::types::{PyAnyMethods, PyCFunction, PyDict, PyDictMethods};
use pyo3::{PyResult, Python};

// The numbers of threads that are running without the GIL, and of forks in progress. A mutex would
// not do, because the child would inherit it locked.
static WORKERS: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);

/// A guard that counts the current thread in [`WORKERS`].
struct Worker;

impl Worker {
    fn start() -> Self {
        loop {
            wait_for_zero(&FORKS);
            WORKERS.fetch_add(1, SeqCst);
            let worker = Self;
            // If a fork began meanwhile, the guard is dropped and the thread waits again.
            if FORKS.load(SeqCst) == 0 {
                return worker;
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        WORKERS.fetch_sub(1, SeqCst);
    }
}

fn wait_for_zero(count: &AtomicUsize) {
    while count.load(SeqCst) > 0 {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Runs `work` with the GIL released, and converts its error to a Python exception.
pub fn without_gil<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> cudascout_base::Result<T> + Send,
) -> PyResult<T> {
    let outcome = py.detach(|| {
        let _worker = Worker::start();
        work()
    });
    outcome.map_err(|error| crate::error::raise(py, &error))
}

/// Registers the hooks that make `os.fork` wait for the running calls of [`without_gil`].
pub fn register_fork_hooks(py: Python<'_>) -> PyResult<()> {
    let Ok(register) = py.import("os")?.getattr("register_at_fork") else { return Ok(()) };
    let before = || {
        FORKS.fetch_add(1, SeqCst);
        Python::attach(|py| py.detach(|| wait_for_zero(&WORKERS)));
    };
    let hooks: [(&str, fn()); 3] = [
        ("before", before),
        ("after_in_parent", || _ = FORKS.fetch_sub(1, SeqCst)),
        ("after_in_child", || [&FORKS, &WORKERS].iter().for_each(|count| count.store(0, SeqCst))),
    ];
    let arguments = PyDict::new(py);
    for (when, hook) in hooks {
        arguments.set_item(when, PyCFunction::new_closure(py, None, None, move |_, _| hook())?)?;
    }
    register.call((), Some(&arguments)).map(drop)
}
