package gitdata

import (
	"os"
	"os/user"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/shlex"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/gitdir"
)

// maxFiles bounds the files of one configuration.
const maxFiles = 256

// User is whoever runs git with this process's environment.
type User struct {
	Home string
	// Trusts reports whether a configuration file may name other files. If it is nil, every file may.
	Trusts func(file string) bool
}

// Configuration is the settings that git may read, whatever the conditions on their includes.
type Configuration struct {
	// Files need not exist.
	Files    []string
	Settings []Setting
}

// Shared returns the configuration that applies in all repositories: the system's, the user's and the environment's. A
// file that a variable replaces counts too, since the next git may run without the variable.
func (u User) Shared() Configuration {
	files := []string{
		"/etc/gitconfig", path.Join(u.Home, ".gitconfig"),
		path.Join(u.Home, ".config/git/config"), path.Join(os.Getenv("XDG_CONFIG_HOME"), "git/config"),
	}
	for _, variable := range []string{"GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"} {
		if file, err := filepath.Abs(os.Getenv(variable)); err == nil && os.Getenv(variable) != "" {
			files = append(files, file)
		}
	}
	for _, prefix := range installations() {
		files = append(files, path.Join(prefix, "etc/gitconfig"))
	}
	stated := environmentSettings()
	c := u.Read(append(files, u.Includes(stated, "")...)...)
	c.Settings = append(c.Settings, stated...)
	return c
}

// Read returns the settings of some files, and of the files that they include. Like git, it skips an absent file.
func (u User) Read(files ...string) (c Configuration) {
	for i := 0; i < len(files) && len(c.Files) < maxFiles; i++ {
		file := files[i]
		if !path.IsAbs(file) || slices.Contains(c.Files, file) {
			continue
		}
		c.Files = append(c.Files, file)
		text, err := gitdir.ReadFile(file)
		if err != nil || u.Trusts != nil && !u.Trusts(file) {
			continue
		}
		settings, _ := ParseConfig(text) // git stops at a file that is not valid
		c.Settings = append(c.Settings, settings...)
		files = append(files, u.Includes(settings, resolve.Dir(file))...)
	}
	return c
}

// Includes returns the files that some settings include. A relative path starts at dir, or is skipped if dir is "".
func (u User) Includes(settings []Setting, dir string) (files []string) {
	for _, name := range u.Paths(settings, "include.path", "includeif.*.path") {
		if dir != "" || path.IsAbs(name) {
			files = append(files, gitdir.From(dir, name))
		}
	}
	return files
}

// Paths returns the paths, which may be relative, that settings give for some keys. In a key, * is any subsection.
func (u User) Paths(settings []Setting, keys ...string) (paths []string) {
	for _, s := range settings {
		if value := strings.TrimPrefix(s.Value, ":(optional)"); value != "" && s.Is(keys...) {
			paths = append(paths, u.expand(value)...)
		}
	}
	return paths
}

// expand reads a path as git does. A path that starts with %(prefix) has a result for each installation of git.
func (u User) expand(value string) (paths []string) {
	if rest, isInstalled := strings.CutPrefix(value, "%(prefix)/"); isInstalled {
		for _, prefix := range installations() {
			paths = append(paths, gitdir.From(prefix, rest))
		}
		return paths
	}
	first, _, _ := strings.Cut(value, "/")
	name, isInHome := strings.CutPrefix(first, "~")
	if !isInHome {
		return []string{value}
	}
	home := u.Home
	if name != "" {
		account, err := user.Lookup(name)
		if err != nil {
			return nil
		}
		home = account.HomeDir
	}
	if home == "" {
		return nil
	}
	return []string{home + value[len(first):]}
}

// installations returns the prefix of each git on PATH. For a symlink that is two directories, since
// Homebrew keeps the system's configuration beside the link and Nix keeps it beside the target.
func installations() (prefixes []string) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if _, err := os.Stat(dir + "/git"); err == nil && path.IsAbs(dir) {
			prefixes = append(prefixes, path.Dir(path.Clean(dir)), path.Dir(path.Dir(resolve.Canonical(dir+"/git"))))
		}
	}
	slices.Sort(prefixes)
	return slices.Compact(prefixes)
}

// Variable is a setting that the environment gives, with its key as it is written there.
type Variable struct{ Key, Value string }

// CountedVariables returns the settings of GIT_CONFIG_COUNT.
func CountedVariables() (all []Variable) {
	count, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT"))
	for i := range count {
		key, isSet := os.LookupEnv("GIT_CONFIG_KEY_" + strconv.Itoa(i))
		if !isSet {
			break
		}
		all = append(all, Variable{key, os.Getenv("GIT_CONFIG_VALUE_" + strconv.Itoa(i))})
	}
	return all
}

func environmentSettings() (settings []Setting) {
	variables := CountedVariables()
	pairs, _ := shlex.Split(os.Getenv("GIT_CONFIG_PARAMETERS")) // git stops if their quotes do not match
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		variables = append(variables, Variable{key, value})
	}
	for _, v := range variables {
		section, rest, _ := strings.Cut(v.Key, ".")
		last := strings.LastIndexByte(rest, '.')
		subsection, name := rest[:max(last, 0)], rest[last+1:]
		settings = append(settings, Setting{strings.ToLower(section), subsection, strings.ToLower(name), v.Value})
	}
	return settings
}
