//! Working without the GIL. A child of `fork` has one thread, and would wait for ever for a lock
//! that another held, ours or the system loader's. So a fork waits for the work to end.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict};

// These are no mutex, which the child would inherit locked.
static WORKERS: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);

struct Worker;

impl Worker {
    fn start() -> Self {
        loop {
            wait_for_none(&FORKS);
            WORKERS.fetch_add(1, SeqCst);
            let worker = Self;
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

fn wait_for_none(count: &AtomicUsize) {
    while count.load(SeqCst) > 0 {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Lets other threads run during `work`, and raises its error.
pub fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> cudascout_base::Result<T> + Send,
) -> PyResult<T> {
    let outcome = py.detach(|| {
        let _worker = Worker::start();
        work()
    });
    outcome.map_err(|error| crate::error::raise(py, &error))
}

pub fn hold_forks(py: Python<'_>) -> PyResult<()> {
    let Ok(register) = py.import("os")?.getattr("register_at_fork") else { return Ok(()) };
    let before = || {
        FORKS.fetch_add(1, SeqCst);
        Python::attach(|py| py.detach(|| wait_for_none(&WORKERS)));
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
