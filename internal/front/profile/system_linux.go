package profile

import (
	"os"
	"path"
	"strings"
)

var systemDevices = []string{"/dev/null", "/dev/zero", "/dev/full"}

// systemFiles hold no secrets by convention. That rules out all of /etc/ssl, and
// the settings of package managers, which may carry a registry's password.
var systemFiles = []string{
	"/dev/random", "/dev/urandom",

	// The dynamic loader and the C library.
	"/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/ld-musl-x86_64.path", "/etc/ld-musl-aarch64.path",
	"/etc/alternatives", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/localtime", "/etc/timezone",
	"/etc/locale.alias", "/etc/os-release", "/etc/debian_version", "/etc/lsb-release", "/.dockerenv",

	// Name lookup and certificates, of no use without a net facet.
	"/etc/hosts", "/etc/host.conf", "/etc/resolv.conf", "/etc/gai.conf", "/etc/services", "/etc/protocols",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates", "/etc/crypto-policies",
	"/etc/gnutls/config", "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/pki/tls/openssl.cnf",

	// Parts of ordinary tools that distributions keep in /etc.
	"/etc/terminfo", "/etc/inputrc", "/etc/bash.bashrc", "/etc/bashrc", "/etc/shells", "/etc/vim", "/etc/gdb",
	"/etc/gitconfig", "/etc/mime.types", "/etc/magic", "/etc/xattr.conf", "/etc/perl", "/etc/python3",
	"/etc/python3.10", "/etc/python3.11", "/etc/python3.12", "/etc/python3.13", "/etc/python3.14",
	"/etc/zsh", "/etc/zshenv", "/etc/zshrc", "/etc/fonts", "/var/cache/fontconfig", "/etc/manpath.config", "/etc/gss",
	"/etc/java", "/etc/java-8-openjdk", "/etc/java-11-openjdk", "/etc/java-17-openjdk", "/etc/java-21-openjdk",
	"/etc/java-25-openjdk",

	// The machine's size and limits, by which runtimes size themselves.
	"/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/uptime", "/proc/version",
	"/proc/filesystems", "/proc/cgroups",
	"/proc/sys/kernel/osrelease", "/proc/sys/kernel/pid_max", "/proc/sys/kernel/ngroups_max",
	"/proc/sys/kernel/overflowuid", "/proc/sys/kernel/overflowgid",
	"/proc/sys/vm/overcommit_memory", "/proc/sys/vm/mmap_min_addr", "/proc/sys/net/core/somaxconn",
	"/sys/devices/system/cpu", "/sys/kernel/mm/transparent_hugepage", "/sys/fs/cgroup/cpu.max",
	"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us",
	"/sys/fs/cgroup/memory/memory.limit_in_bytes",
}

// limitFiles are the files of each cgroup controller, separated by spaces. Version 2 has one controller, with no name.
var limitFiles = map[string]string{
	"": "memory.max memory.high memory.current memory.stat memory.swap.max cpu.max cpu.weight " +
		"cpuset.cpus.effective pids.max cgroup.controllers",
	"memory": "memory.limit_in_bytes memory.soft_limit_in_bytes memory.usage_in_bytes memory.stat memory.use_hierarchy",
	"cpu":    "cpu.cfs_quota_us cpu.cfs_period_us cpu.shares",
}

// ownLimits returns the files that hold the limits of this process's control groups, and of those above them.
func ownLimits() (files []string) {
	groups, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		first, _, _ := strings.Cut(controllers, ",")
		names := strings.Fields(limitFiles[first])
		for group = path.Clean("/" + group); len(names) > 0 && group != "/"; group = path.Dir(group) {
			for _, name := range names {
				files = append(files, path.Join("/sys/fs/cgroup", controllers, group, name))
			}
			names = limitsAbove[first]
		}
	}
	return files
}

var limitsAbove = map[string][]string{"": {"memory.max", "cpu.max"}}
