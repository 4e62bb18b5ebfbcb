package advice

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
)

// This file knows the directories that are more than one tool's. Each list is separated by spaces.

const (
	temporaryDirs = "/tmp /var/tmp /dev/shm /private/tmp /private/var/tmp /private/var/folders"
	// sharedDirs hold unrelated things, or credentials beside settings.
	sharedDirs = "/etc /etc/ssl /etc/pki /etc/ssh /etc/xdg /var /var/lib /var/cache /var/log /var/spool /opt /run " +
		"/run/user /dev /proc /proc/sys /sys /srv /mnt /media /home /root /Users /Volumes /Library " +
		"/private /private/etc /private/var"
	sharedHomeDirs = "Documents Desktop Downloads Library"
	// userBases, in the home directory, have a directory for each tool.
	userBases = ".cache .config .local .local/share .local/state Library/Caches Library/Preferences"
	// homeCaches hold code that a later build outside would trust.
	homeCaches = ".npm .yarn .bun .pnpm-store .m2 .gradle .ivy2 .cargo .rustup .gem .ccache .nuget go"
	// startUpFiles, in the home directory, are run or obeyed by the user's own programs.
	startUpFiles = ".bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshenv .zprofile .zshrc " +
		".zlogin .zlogout .xprofile .gitconfig .vimrc .vim .tmux.conf .emacs.d bin .local/bin .local/lib .config/git " +
		".config/fish .config/nvim .config/autostart .config/systemd .config/environment.d Library/LaunchAgents"
)

// IsTooWide reports whether a directory is the home directory or one above it, which are never suggested.
func (s *Site) IsTooWide(dir string) bool {
	return dir == "/" || s.Home != "" && resolve.Within(s.Home, dir)
}

// IsUserBase reports whether a directory is one such as ~/.cache, in which each tool has its own.
func (s *Site) IsUserBase(dir string) bool {
	isNamed := func(variable string) bool {
		named := project.EnvDir(variable, "")
		return named != "" && resolve.Canonical(named) == dir
	}
	return isAmong(s.inHome(dir), userBases) || s.inHome(dir) == "Library/Application Support" ||
		slices.ContainsFunc([]string{"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"}, isNamed)
}

// IsBroad reports whether a directory is known by its name to hold more than one tool's files.
func (s *Site) IsBroad(dir string) bool {
	isAboveProject := s.Project != "" && dir != s.Project && resolve.Within(s.Project, dir)
	return isAboveProject || s.IsTooWide(dir) || s.IsUserBase(dir) || IsTemporaryDir(dir) || s.isShared(dir) ||
		s.isInStore(dir)
}

// IsTemporaryDir reports whether a directory is one such as /tmp.
func IsTemporaryDir(dir string) bool {
	return isAmong(dir, temporaryDirs) || dir == resolve.Canonical(os.TempDir())
}

func (s *Site) isShared(dir string) bool {
	return isAmong(dir, sharedDirs) || isAmong(s.inHome(dir), sharedHomeDirs) || filepath.Dir(dir) == "/run/user" ||
		dir == project.EnvDir("XDG_RUNTIME_DIR", "")
}

func isWithinAny(path string, trees []string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return resolve.Within(path, tree) })
}

// child returns the entry of dir that a path is, or lies in.
func child(dir, path string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(path[len(dir):], "/"), "/")
	return filepath.Join(dir, name)
}

// cacheOf returns the tool's cache that a path lies in, or "".
func (s *Site) cacheOf(path string) string {
	if rest := s.inHome(path); rest != "" && isAmong(strings.Split(rest, "/")[0], homeCaches) {
		return child(s.Home, path)
	}
	bases := []string{project.EnvDir("XDG_CACHE_HOME", ""), s.Home + "/.cache", s.Home + "/Library/Caches"}
	for _, base := range bases {
		if base != "" && resolve.Within(path, resolve.Canonical(base)) {
			return child(resolve.Canonical(base), path)
		}
	}
	return ""
}

// runsOutside reports whether a change beneath a path could choose what the user's own programs run.
func (s *Site) runsOutside(path string) bool {
	places := []string{"/etc", "/boot", "/var/spool/cron", project.Config(), project.States()}
	places = append(places, policy.ProgramTrees...)
	for name := range strings.FieldsSeq(startUpFiles) {
		places = append(places, s.Home+"/"+name)
	}
	// A directory of programs, or the installation that it belongs to.
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) && !s.isInProject(dir) {
			places = append(places, dir)
		}
	}
	return strings.Contains(path+"/", "/.git/hooks/") || slices.ContainsFunc(places, func(place string) bool {
		if place == "" {
			return false
		}
		place = resolve.Canonical(place) // start-up files are often links into a repository
		return resolve.Within(path, place) || resolve.Within(place, path)
	})
}
