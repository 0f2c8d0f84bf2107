//! How much more memory this process and its children can take.

use std::path::{Path, PathBuf};

use crate::scheduler::procfs::{field, text};

/// This share of the memory is left free, since use is only looked at now and then.
const RESERVE: u64 = 20;

/// The files and fields of one version of cgroups.
struct Names {
    limits: &'static [&'static str],
    used: &'static str,
    /// The fields of `memory.stat` for the page cache, which the kernel can drop.
    droppable: [&'static str; 2],
}

const VERSION_1: Names = Names {
    limits: &["memory.limit_in_bytes"],
    used: "memory.usage_in_bytes",
    droppable: ["total_inactive_file", "total_active_file"],
};
/// Above `memory.high` nothing is killed, but the processes are slowed almost to a stop.
const VERSION_2: Names = Names {
    limits: &["memory.max", "memory.high"],
    used: "memory.current",
    droppable: ["inactive_file", "active_file"],
};

/// The machine, and each cgroup with a limit that this process is in.
pub struct Available {
    meminfo: PathBuf,
    cgroups: Vec<(PathBuf, u64, &'static Names)>,
}

impl Available {
    /// `root` has `proc` and `sys`.
    pub fn below(root: &Path) -> Self {
        let mut cgroups = Vec::new();
        for line in text(&root.join("proc/self/cgroup")).lines() {
            let (mount, names, path) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", path] => ("sys/fs/cgroup", &VERSION_2, path),
                [_, "memory", path] => ("sys/fs/cgroup/memory", &VERSION_1, path),
                _ => continue,
            };
            // A container has its own cgroup at the top, whatever the path says.
            for group in Path::new(path.trim_start_matches('/')).ancestors() {
                let folder = root.join(mount).join(group);
                cgroups.extend(limit_of(&folder, names).map(|limit| (folder, limit, names)));
            }
        }
        Self { meminfo: root.join("proc/meminfo"), cgroups }
    }

    /// In bytes, less the reserve. It is negative once the reserve is eaten into.
    pub fn now(&self) -> Option<i64> {
        let meminfo = text(&self.meminfo);
        let [total, free] = ["MemTotal:", "MemAvailable:"].map(|name| field(&meminfo, name));
        let machine = (total? << 10, free? << 10);
        let cgroups = self.cgroups.iter().map(|(folder, limit, Names { used, droppable, .. })| {
            let (used, stat) = (text(&folder.join(used)), text(&folder.join("memory.stat")));
            let droppable: u64 = droppable.iter().filter_map(|name| field(&stat, name)).sum();
            (*limit, (limit + droppable).saturating_sub(used.trim().parse().unwrap_or(0)))
        });
        cgroups.chain([machine]).map(|(total, free)| free as i64 - (total / RESERVE) as i64).min()
    }
}

fn limit_of(cgroup: &Path, names: &Names) -> Option<u64> {
    let own = names.limits.iter().filter_map(|name| text(&cgroup.join(name)).trim().parse().ok());
    // Version 1 also tells the limit of the cgroups above, which a container cannot see.
    let inherited = field(&text(&cgroup.join("memory.stat")), "hierarchical_memory_limit");
    // Version 1 says "no limit" with a number near the largest.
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
        let free = |machine: Machine| Available::below(machine.root()).now();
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
            assert_eq!(Available::below(machine.root()).now(), Some(95_000));
        }
    }
}
