use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::Result;

/// The time and memory that a process used, including the children that it waited for.
#[derive(Clone, Copy)]
pub struct Cost {
    pub wall: Duration,
    pub cpu: Duration,
    pub peak_mib: f64,
}

impl Cost {
    pub fn millis(&self) -> f64 {
        self.wall.as_secs_f64() * 1000.0
    }
}

/// Runs a command, which must exit with `status`, and returns its cost.
pub fn once(command: &mut Command, status: i32) -> Result<Cost> {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let start = Instant::now();
    let (ended, cpu, peak_mib) = wait(command.spawn()?)?;
    let wall = start.elapsed();
    if ended != Some(status) {
        return Err(format!("{command:?} ended with {ended:?}, not {status}").into());
    }
    Ok(Cost { wall, cpu, peak_mib })
}

/// Returns the median time and peak memory of each command. The commands take turns, so that a
/// change in the machine's load affects all alike.
pub fn side_by_side<const N: usize>(
    rounds: usize,
    mut commands: [(&mut Command, i32); N],
) -> Result<[Cost; N]> {
    // The first run of a turn is discarded: it only refills the CPU caches after the previous
    // command.
    const RUNS_PER_TURN: usize = 3;
    let mut costs = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        for ((command, status), costs) in commands.iter_mut().zip(&mut costs) {
            once(command, *status)?;
            for _ in 1..RUNS_PER_TURN {
                costs.push(once(command, *status)?);
            }
        }
    }
    Ok(costs.map(median))
}

/// Returns the run with the median time, with the peak memory of all runs.
pub fn median(mut costs: Vec<Cost>) -> Cost {
    costs.sort_by_key(|cost| cost.wall);
    let peak_mib = costs.iter().map(|cost| cost.peak_mib).fold(0.0, f64::max);
    Cost { peak_mib, ..costs[costs.len() / 2] }
}

pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl FromIterator<f64> for Spread {
    fn from_iter<I: IntoIterator<Item = f64>>(figures: I) -> Self {
        let mut all = Vec::from_iter(figures);
        all.sort_by(f64::total_cmp);
        Self { least: all[0], median: all[all.len() / 2], most: all[all.len() - 1] }
    }
}

#[cfg(unix)]
fn wait(child: std::process::Child) -> Result<(Option<i32>, Duration, f64)> {
    use std::os::unix::process::ExitStatusExt;
    // SAFETY: `rusage` is plain numbers, so zero is a valid one.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: the process is our child, not yet waited for, and both pointers are to locals.
    if unsafe { libc::wait4(child.id().try_into()?, &mut status, 0, &mut usage) } < 0 {
        return Err(std::io::Error::last_os_error().into());
    }
    let time = |time: libc::timeval| {
        Duration::from_secs_f64(time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
    };
    let cpu = time(usage.ru_utime) + time(usage.ru_stime);
    Ok((std::process::ExitStatus::from_raw(status).code(), cpu, usage.ru_maxrss as f64 / 1024.0))
}

#[cfg(not(unix))]
fn wait(_child: std::process::Child) -> Result<(Option<i32>, Duration, f64)> {
    Err("the benchmarks run on Unix".into())
}
