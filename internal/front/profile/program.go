package profile

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
)

// onPath returns each program of this name on PATH that no contained program
// can have put there. All are wanted: a version manager's shim may pass to the next.
func (h *host) onPath(name string) (found []string) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if file := filepath.Join(dir, name); filepath.IsAbs(dir) && isProgram(file) && !h.isSuspect(file) {
			found = append(found, file)
		}
	}
	return found
}

// isInstalled reports whether a program may have an allowlist entry. An entry is pinned to the first such program on
// PATH, which the project may have put there.
func (h *host) isInstalled(name string) bool {
	first, err := exec.LookPath(name)
	return err == nil && !h.isSuspect(first)
}

func isProgram(file string) bool {
	info, err := os.Stat(file)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// installations returns what must be readable for a program on PATH to run. It
// goes by the layout around the file, and runs nothing.
func (h *host) installations(name string) (paths []string) {
	for _, file := range h.onPath(name) {
		paths = append(append(paths, file), h.surroundings(resolve.Canonical(file))...)
		if dir := filepath.Dir(file); filepath.Base(dir) == "shims" {
			paths = append(paths, h.parts(filepath.Dir(dir), managerParts)...)
		}
		// A virtual environment, as pipx and uv make for each tool, borrows its interpreter.
		for _, bin := range []string{filepath.Dir(file), filepath.Dir(resolve.Canonical(file))} {
			prefix, python := filepath.Dir(bin), bin+"/python"
			if exists(prefix+"/pyvenv.cfg") && isProgram(python) && !h.isSuspect(python) {
				paths = append(append(paths, h.parts(prefix, prefixParts)...), python)
				paths = append(paths, h.surroundings(resolve.Canonical(python))...)
			}
		}
	}
	return paths
}

// Parts are granted, and not the directory that holds them, because settings
// and tokens are kept beside them: etc/npmrc, .condarc, credentials.toml.
const (
	prefixParts   = "bin lib lib64 libexec include share pyvenv.cfg ssl/cacert.pem ssl/openssl.cnf"
	managerParts  = "shims bin lib libexec plugins pyenv.d nodenv.d rbenv.d versions version installs"
	mavenParts    = "bin boot lib conf/logging conf/toolchains.xml"
	homebrewParts = "Cellar opt lib include"
)

// surroundings returns the installation that a program's canonical file belongs to.
func (h *host) surroundings(file string) []string {
	if slices.ContainsFunc(policy.ProgramTrees, func(tree string) bool { return resolve.Within(file, tree) }) {
		return nil // the system profile has it
	}
	if before, _, ok := strings.Cut(file, "/node_modules/"); ok {
		return []string{before + "/node_modules"}
	}
	if before, _, ok := strings.Cut(file, "/Cellar/"); ok {
		return h.parts(before, homebrewParts)
	}
	bin := filepath.Dir(file)
	prefix := filepath.Dir(bin)
	switch {
	case filepath.Base(bin) != "bin" || h.isPersonal(prefix):
		return nil
	case exists(prefix+"/src/runtime") && exists(prefix+"/pkg/tool"):
		return []string{prefix} // a GOROOT
	case isJDK(prefix):
		return []string{prefix}
	case exists(prefix + "/bin/m2.conf"):
		return h.parts(prefix, mavenParts)
	case !exists(prefix+"/lib") && !exists(prefix+"/share"):
		return nil
	}
	paths := h.parts(prefix, prefixParts)
	entries, _ := os.ReadDir(prefix)
	for _, entry := range entries {
		// A compiler keeps its linker and C library in a directory named for the target.
		name := entry.Name()
		if entry.IsDir() && (strings.Contains(name, "-linux-") || strings.Contains(name, "-none-")) {
			paths = append(paths, prefix+"/"+name)
		}
	}
	return paths
}

// isPersonal reports whether a directory has more in it than installed programs, whatever its layout.
func (h *host) isPersonal(dir string) bool {
	return dir == "/" || resolve.Within(h.home, dir) || dir == resolve.Canonical(underHome(".local"))
}

func (h *host) parts(dir, names string) (paths []string) {
	if h.isPersonal(resolve.Canonical(dir)) {
		return nil
	}
	for name := range strings.FieldsSeq(names) {
		if path := dir + "/" + name; exists(path) {
			paths = append(paths, path)
		}
	}
	return paths
}
