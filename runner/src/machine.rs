//! What this machine has to offer: cores, memory and a disk, within its cgroup's limits.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs, thread};

use mrexec_shared::heartbeat::Machine;
use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::{AccessFlags, access, gethostname};

use crate::history::store::Medium;

/// The engine's buffers get one part in this many, and the user's code and the page cache the rest.
pub const BUFFER_SHARE: u64 = 4;

/// The most keepers that a process starts at once.
pub const STARTS_AT_ONCE: usize = 8;

/// The most slots that fit in this process's limit on open files.
pub fn most_slots() -> u32 {
    slots_within(getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft))
}

/// A slot holds two descriptors, and five more while its keeper starts.
fn slots_within(open_files: u64) -> u32 {
    const OTHER_FILES: u64 = 24;
    let spare = open_files.saturating_sub(OTHER_FILES);
    let slots = (spare / 7).max(spare.saturating_sub(5 * STARTS_AT_ONCE as u64) / 2);
    slots.clamp(1, u32::MAX.into()) as u32
}

/// This machine, with a slot for each core unless `slots` says otherwise, up to [`most_slots`].
pub fn local(slots: Option<u32>) -> Machine {
    let cores = || thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    Machine {
        node: gethostname().map_or_else(|_| "localhost".into(), |name| name.to_string_lossy().into_owned()),
        slots: slots.unwrap_or_else(cores).min(most_slots()),
        memory: *TOTAL_MEMORY / BUFFER_SHARE,
    }
}

/// The number that follows `name` at the start of a line, as in `/proc/meminfo`.
pub fn figure(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_ascii_whitespace().next()?.parse().ok()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

static PHYSICAL_MEMORY: LazyLock<u64> =
    LazyLock::new(|| figure(&read("/proc/meminfo"), "MemTotal:").map_or(1 << 30, |kib| kib << 10));

static LIMITED_GROUPS: LazyLock<Vec<MemoryGroup>> = LazyLock::new(|| {
    limited_groups(&read("/proc/self/cgroup"), Path::new("/sys/fs/cgroup"), *PHYSICAL_MEMORY)
});

/// Bytes of memory that our processes may use in all.
pub static TOTAL_MEMORY: LazyLock<u64> =
    LazyLock::new(|| LIMITED_GROUPS.iter().map(|group| group.limit).fold(*PHYSICAL_MEMORY, u64::min));

/// Bytes that processes can still take before the kernel starts killing them.
pub fn available_memory() -> u64 {
    let physical = figure(&read("/proc/meminfo"), "MemAvailable:").map_or(u64::MAX, |kib| kib << 10);
    LIMITED_GROUPS.iter().map(MemoryGroup::available).fold(physical, u64::min)
}

/// How many processes the kernel has killed for want of memory since it started.
pub fn oom_kills() -> u64 {
    figure(&read("/proc/vmstat"), "oom_kill ").unwrap_or(0)
}

/// What one version of cgroups calls things.
struct Names {
    mount: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The lines of `memory.stat` that count memory which the kernel can take back.
    reclaimable: &'static [&'static str],
}

const V1: Names = Names {
    mount: "memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    reclaimable: &["total_inactive_file ", "total_active_file "],
};

const V2: Names = Names {
    mount: "",
    limit: "memory.max",
    usage: "memory.current",
    reclaimable: &["inactive_file ", "active_file ", "slab_reclaimable "],
};

/// A cgroup that holds this process and limits its memory.
struct MemoryGroup {
    dir: PathBuf,
    names: &'static Names,
    limit: u64,
}

impl MemoryGroup {
    fn available(&self) -> u64 {
        let stat = read(self.dir.join("memory.stat"));
        let reclaimable: u64 = self.names.reclaimable.iter().filter_map(|name| figure(&stat, name)).sum();
        let usage = figure(&read(self.dir.join(self.names.usage)), "").unwrap_or(0);
        (self.limit + reclaimable).saturating_sub(usage)
    }
}

/// A limit may be on any ancestor. In a container, the top of the mount is its own group.
fn limited_groups(membership: &str, mount: &Path, physical: u64) -> Vec<MemoryGroup> {
    let mut groups = Vec::new();
    for line in membership.lines() {
        let (names, path) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", path] => (&V2, path),
            [_, controllers, path] if controllers.split(',').any(|name| name == "memory") => (&V1, path),
            _ => continue,
        };
        groups.extend(Path::new(path.trim_start_matches('/')).ancestors().filter_map(|group| {
            let dir = mount.join(names.mount).join(group);
            let limit = figure(&read(dir.join(names.limit)), "").filter(|&limit| limit < physical)?;
            Some(MemoryGroup { dir, names, limit })
        }));
    }
    groups
}

fn usual_temp_folders() -> impl Iterator<Item = PathBuf> {
    [env::temp_dir(), "/var/tmp".into(), "/tmp".into()]
        .into_iter()
        .filter(|folder| folder.is_absolute() && is_writable(folder))
}

fn is_writable(folder: &Path) -> bool {
    access(folder, AccessFlags::W_OK | AccessFlags::X_OK).is_ok()
}

/// Whether files can be made here, and are then neither in memory nor on the network.
pub fn is_local_disk(folder: &Path) -> bool {
    Medium::of(folder) == Some(Medium::Disk) && is_writable(folder)
}

/// The first usual folder for temporary files that is on a local disk.
pub fn temp_folder_on_disk() -> Option<PathBuf> {
    usual_temp_folders().find(|folder| is_local_disk(folder))
}

/// The best folder for temporary files, also on a machine without a disk.
pub fn temp_folder() -> PathBuf {
    let on_network = || usual_temp_folders().find(|folder| Medium::of(folder) == Some(Medium::Network));
    temp_folder_on_disk()
        .or_else(on_network)
        .or_else(|| usual_temp_folders().next())
        .unwrap_or_else(env::temp_dir)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit and the available bytes of each group, on a machine of 10,000 bytes.
    fn groups(membership: &str, files: &[(&str, &str)]) -> Vec<(u64, u64)> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let groups = limited_groups(membership, mount.path(), 10_000);
        groups.iter().map(|group| (group.limit, group.available())).collect()
    }

    #[test]
    fn a_limit_on_an_ancestor_counts_and_the_page_cache_is_available() {
        let files = [
            ("job/step/memory.max", "max\n"),
            ("job/memory.max", "1000\n"),
            ("job/memory.current", "900\n"),
            ("job/memory.stat", "anon 600\ninactive_file 200\nactive_file 100\n"),
        ];
        assert_eq!(groups("0::/job/step\n", &files), [(1000, 400)]);
    }

    #[test]
    fn a_container_finds_its_v1_limit_at_the_top_of_the_mount() {
        let files = [("memory/memory.limit_in_bytes", "500\n"), ("memory/memory.usage_in_bytes", "100\n")];
        assert_eq!(groups("5:cpu:/\n4:memory:/docker/abc\n0::/\n", &files), [(500, 400)]);
        assert_eq!(groups("4:memory:/\n", &[("memory/memory.limit_in_bytes", "9223372036854771712\n")]), []);
    }
}
