//! Measuring how much more memory this process and its children can use.

use std::path::{Path, PathBuf};

use crate::scheduler::procfs::{field, read_or_empty};

/// One part in this many of the total memory is kept free, since usage is only sampled now and
/// then.
const RESERVE_DIVISOR: u64 = 20;

/// The file and field names that one version of cgroups uses for memory.
struct CgroupNames {
    limits: &'static [&'static str],
    used: &'static str,
    /// The fields of `memory.stat` that count the page cache, which the kernel can reclaim.
    reclaimable: [&'static str; 2],
}

const VERSION_1: CgroupNames = CgroupNames {
    limits: &["memory.limit_in_bytes"],
    used: "memory.usage_in_bytes",
    reclaimable: ["total_inactive_file", "total_active_file"],
};
/// The names in cgroups version 2. `memory.high` counts as a limit too: above it nothing is killed,
/// but processes are throttled almost to a stop.
const VERSION_2: CgroupNames = CgroupNames {
    limits: &["memory.max", "memory.high"],
    used: "memory.current",
    reclaimable: ["inactive_file", "active_file"],
};

/// The limits on this process's memory: the machine's RAM, and each enclosing cgroup that has a
/// limit.
pub struct MemoryLimits {
    meminfo: PathBuf,
    cgroups: Vec<(PathBuf, u64, &'static CgroupNames)>,
}

impl MemoryLimits {
    /// Finds the limits by reading `proc` and `sys` below `root`, which is `/` except in tests.
    pub fn below(root: &Path) -> Self {
        let mut cgroups = Vec::new();
        for line in read_or_empty(&root.join("proc/self/cgroup")).lines() {
            let (mount, names, path) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", path] => ("sys/fs/cgroup", &VERSION_2, path),
                [_, "memory", path] => ("sys/fs/cgroup/memory", &VERSION_1, path),
                _ => continue,
            };
            // Check every ancestor too: a container has its own cgroup mounted at the top, whatever
            // path is listed.
            for group in Path::new(path.trim_start_matches('/')).ancestors() {
                let folder = root.join(mount).join(group);
                cgroups.extend(limit_of(&folder, names).map(|limit| (folder, limit, names)));
            }
        }
        Self { meminfo: root.join("proc/meminfo"), cgroups }
    }

    /// Returns the free bytes under the tightest limit, minus the reserve. The result is negative
    /// once the reserve is being used, and `None` without `/proc/meminfo`.
    pub fn now(&self) -> Option<i64> {
        let meminfo = read_or_empty(&self.meminfo);
        let [total, free] = ["MemTotal:", "MemAvailable:"].map(|name| field(&meminfo, name));
        let machine = (total? << 10, free? << 10);
        let cgroups = self.cgroups.iter().map(|(folder, limit, names)| {
            let used = read_or_empty(&folder.join(names.used)).trim().parse().unwrap_or(0);
            let stat = read_or_empty(&folder.join("memory.stat"));
            let reclaimable: u64 =
                names.reclaimable.iter().filter_map(|name| field(&stat, name)).sum();
            (*limit, (limit + reclaimable).saturating_sub(used))
        });
        let usable = |(total, free): (u64, u64)| free as i64 - (total / RESERVE_DIVISOR) as i64;
        cgroups.chain([machine]).map(usable).min()
    }
}

fn limit_of(cgroup: &Path, names: &CgroupNames) -> Option<u64> {
    let own = names
        .limits
        .iter()
        .filter_map(|name| read_or_empty(&cgroup.join(name)).trim().parse().ok());
    // Cgroups version 1 also reports the limit inherited from parent cgroups, which a container
    // cannot see directly.
    let inherited = field(&read_or_empty(&cgroup.join("memory.stat")), "hierarchical_memory_limit");
    // Cgroups version 1 reports "no limit" as a number close to `i64::MAX`.
    own.chain(inherited).min().filter(|limit| *limit < 1 << 60)
}

#[cfg(test)]
mod tests {
    use cudascout_testkit::Machine;

    use super::*;

    fn machine(cgroup: &str) -> Machine {
        Machine::linux()
            .file("/proc/meminfo", "MemTotal: 2000 kB\nMemAvailable:  1100 kB\n")
            .file("/proc/self/cgroup", cgroup)
    }

    #[test]
    fn the_tightest_of_the_machine_and_its_cgroups_counts() {
        let free = |machine: Machine| MemoryLimits::below(machine.root()).now();
        assert_eq!(free(machine("0::/\n")), Some(1_024_000));
        let slurm = machine("0::/job/step\n")
            .file("/sys/fs/cgroup/job/step/memory.max", "max\n")
            .file("/sys/fs/cgroup/job/memory.max", "100000\n")
            .file("/sys/fs/cgroup/job/memory.current", "90000\n")
            .file("/sys/fs/cgroup/job/memory.stat", "inactive_file 300\nactive_file 20\n");
        assert_eq!(free(slurm), Some(5320));
        let docker = machine("5:cpu:/docker/ab\n4:memory:/docker/ab\n")
            .file("/sys/fs/cgroup/memory/memory.limit_in_bytes", "100000\n")
            .file("/sys/fs/cgroup/memory/memory.usage_in_bytes", "99000\n");
        assert_eq!(free(docker), Some(-4000));
        assert_eq!(free(Machine::windows()), None);
    }

    #[test]
    fn a_soft_limit_counts_and_so_does_one_that_is_only_inherited() {
        let throttled = machine("0::/\n")
            .file("/sys/fs/cgroup/memory.max", "max\n")
            .file("/sys/fs/cgroup/memory.high", "100000\n");
        let inherited = machine("4:memory:/\n")
            .file("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n")
            .file("/sys/fs/cgroup/memory/memory.stat", "hierarchical_memory_limit 100000\n");
        for machine in [throttled, inherited] {
            assert_eq!(MemoryLimits::below(machine.root()).now(), Some(95_000));
        }
    }
}
