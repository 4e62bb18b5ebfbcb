package profile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/pattern"
	"github.com/contain/contain/internal/lib/settings"
)

// ask runs one of the user's programs away from the project, and returns "" if it fails.
func (h *host) ask(program string, env []string, args ...string) string {
	found := h.onPath(program)
	if len(found) == 0 {
		return ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, found[0], args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", env, time.Second
	output, _ := cmd.Output()
	return string(output)
}

func (h *host) glob(dir string, patterns ...string) (found []string) {
	for _, glob := range patterns {
		if filepath.IsAbs(dir) {
			matches, _ := filepath.Glob(pattern.Escape(dir) + "/" + glob)
			found = append(found, matches...)
		}
	}
	return found
}

// toolDirs are the places where tools keep their files, each found as the tool would.
var toolDirs = map[string]func() string{
	"ccache": func() string {
		if old := underHome(".ccache"); exists(old) {
			return cmp.Or(project.EnvDir("CCACHE_DIR", ""), old)
		}
		return cmp.Or(project.EnvDir("CCACHE_DIR", ""), userCache("ccache"))
	},
	"uv:cache": func() string { return cmp.Or(project.EnvDir("UV_CACHE_DIR", ""), userCache("uv")) },
	"pnpm:home": func() string {
		data := project.EnvDir("XDG_DATA_HOME", ".local/share")
		return cmp.Or(project.EnvDir("PNPM_HOME", ""), project.Beneath(data, "pnpm"))
	},
	// Gradle complains if it is told of a cache that is not there.
	"gradle:downloads": func() string {
		caches := project.Beneath(project.EnvDir("GRADLE_USER_HOME", ".gradle"), "caches")
		if exists(caches + "/modules-2") {
			return caches
		}
		return ""
	},
}

func userCache(tool string) string {
	return project.Beneath(project.EnvDir("XDG_CACHE_HOME", ".cache"), tool)
}

func isJDK(dir string) bool { return exists(dir+"/release") && isProgram(dir+"/bin/java") }

func (h *host) jdk() []string {
	home := project.EnvDir("JAVA_HOME", "")
	if isJDK(home) && !h.isSuspect(home) && !h.isPersonal(resolve.Canonical(home)) {
		return []string{home}
	}
	return nil
}

// certificates returns the files and directories that some variables name, but for a file that holds a private key too.
func certificates(variables []string) (paths []string) {
	for _, variable := range variables {
		for _, path := range filepath.SplitList(os.Getenv(variable)) {
			isNew := filepath.IsAbs(path) && !slices.Contains(paths, path)
			if isNew && (strings.HasPrefix(path, "/etc/ssl/certs") || holdsNoKey(path)) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// poetryEnvironments returns the environments that Poetry has made for this project, named by a hash of its path.
func (h *host) poetryEnvironments() []string {
	dir := h.Project
	for !exists(dir+"/pyproject.toml") && dir != h.root && dir != "/" {
		dir = filepath.Dir(dir)
	}
	sum := sha256.Sum256([]byte(dir))
	cache := cmp.Or(project.EnvDir("POETRY_CACHE_DIR", ""), userCache("pypoetry"))
	base := cmp.Or(project.EnvDir("POETRY_VIRTUALENVS_PATH", ""), project.Beneath(cache, "virtualenvs"))
	return h.glob(base, "*-"+base64.URLEncoding.EncodeToString(sum[:])[:8]+"-py*")
}

// shellFiles returns the start-up files of bash and zsh that set no secret, and warns of the others.
func (h *host) shellFiles() (files []string) {
	zsh := project.EnvDir("ZDOTDIR", ".")
	for _, file := range []string{
		underHome(".bashrc"), underHome(".bash_profile"), underHome(".bash_login"), underHome(".bash_aliases"),
		underHome(".profile"), zsh + "/.zshenv", zsh + "/.zprofile", zsh + "/.zshrc", zsh + "/.zlogin",
	} {
		if line := settings.FirstSecretAssignment(h.readSettings(file)); line != 0 {
			h.warnf("%s is not read, since line %d may set a secret; move that to a file that it sources", file, line)
		} else if exists(file) {
			files = append(files, file)
		}
	}
	return files
}

// zshStartup replaces each of zsh's start-up files. It runs the user's file, and then marks the prompt.
const zshStartup = `_contain_own=$ZDOTDIR
ZDOTDIR=${CONTAIN_ZDOTDIR:-$HOME}
[[ ! -r $ZDOTDIR/${${(%):-%x}:t} ]] || source $ZDOTDIR/${${(%):-%x}:t}
export CONTAIN_ZDOTDIR=$ZDOTDIR ZDOTDIR=$_contain_own
HISTFILE=$ZDOTDIR/zsh_history
_contain_prompt() { [[ $PS1 == *'(contained) '* ]] || PS1="(contained) $PS1" }
precmd_functions=(${precmd_functions:#_contain_prompt} _contain_prompt)
`
