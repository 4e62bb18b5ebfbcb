package profile

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/settings"
)

const dollarHint = "write $$ for a dollar sign, ~ for the home directory, or ${dir:NAME} for a variable's path"

// substitute replaces each ${variable} and $$. It returns one text for each
// value of the variable, and so none if the variable has no value.
func substitute(text string, lookup func(name string) ([]string, error)) ([]string, error) {
	const maxVariables, maxResults, maxSize = 64, 1024, 2 * maxStringSize
	if strings.Count(text, "${") > maxVariables {
		return nil, fmt.Errorf("an entry may have %d variables", maxVariables)
	}
	results := []string{""}
	for text != "" {
		var literal strings.Builder
		for text != "" && !strings.HasPrefix(text, "${") {
			if text[0] == '$' {
				text = text[1:]
				if !strings.HasPrefix(text, "$") {
					return nil, errors.New(dollarHint)
				}
			}
			literal.WriteByte(text[0])
			text = text[1:]
		}
		values := []string{""}
		if text != "" {
			name, rest, isClosed := strings.Cut(text[len("${"):], "}")
			if !isClosed {
				return nil, errors.New("${ is not closed")
			}
			var err error
			if values, err = lookup(name); err != nil {
				return nil, err
			}
			text = rest
		}
		if len(results)*len(values) > maxResults {
			return nil, fmt.Errorf("an entry may stand for %d values", maxResults)
		}
		var longer []string
		size := 0
		for _, result := range results {
			for _, value := range values {
				if size += len(result) + literal.Len() + len(value); size > maxSize {
					return nil, errors.New("an entry may stand for 256 KiB of text")
				}
				longer = append(longer, result+literal.String()+value)
			}
		}
		results = longer
	}
	return results, nil
}

// withoutEmptyVariables is for a spec or a path, in which an unset ${env:NAME} has no value. Otherwise "~/${env:NAME}"
// would be the whole home directory.
func withoutEmptyVariables(lookup func(name string) ([]string, error)) func(name string) ([]string, error) {
	return func(name string) ([]string, error) {
		values, err := lookup(name)
		if strings.HasPrefix(name, "env:") && slices.Equal(values, []string{""}) {
			return nil, err
		}
		return values, err
	}
}

func (h *host) lookup(name string) (values []string, err error) {
	if values, known := h.values[name]; known {
		return h.expansion.count(values)
	}
	if kind, _, _ := strings.Cut(name, ":"); kind == "program" || kind == "installed" || kind == "certificates" {
		h.expansion.searches += 1 + strings.Count(name, ",")
	}
	if err := h.expansion.check(); err != nil {
		return nil, err
	}
	search := map[string]func() []string{
		"roots": h.roots, "git:programs": h.gitPrograms, "git:settings": h.gitSettings, "jdk": h.jdk,
		"ssh:files": h.sshFiles, "gpg:agent": h.gpgAgent, "shell:files": h.shellFiles,
		"poetry:environments": h.poetryEnvironments,
	}[name]
	switch kind, argument, _ := strings.Cut(name, ":"); {
	case kind == "program" && argument != "":
		for program := range strings.SplitSeq(argument, ",") {
			values = append(values, h.installations(program)...)
		}
	case kind == "settings":
		if values, err = h.settingsCopy(argument); err != nil {
			return nil, err
		}
	case search != nil:
		values = search()
	case name == "git:repository":
		values, _ = h.gitRepository()
	case name == "git:writable":
		_, values = h.gitRepository()
	case kind == "installed" && argument != "":
		isMissing := func(program string) bool { return !h.isInstalled(program) }
		values = slices.DeleteFunc(strings.Split(argument, ","), isMissing)
	case kind == "certificates" && argument != "":
		values = certificates(strings.Split(argument, ","))
	case name == "poetry:path":
		for _, environment := range h.poetryEnvironments() {
			values = []string{filepath.Dir(environment)}
		}
	default:
		return h.lookupStated(name)
	}
	h.values[name] = values
	return h.expansion.count(values)
}

// lookupStated gives the variables that the user's environment states, which need no search.
func (h *host) lookupStated(name string) ([]string, error) {
	if err := h.expansion.check(); err != nil {
		return nil, err
	}
	var value string
	switch kind, argument, _ := strings.Cut(name, ":"); {
	case name == "cache":
		value = h.cache
		if value == "" {
			return nil, errors.New("there is no place for the cache; set HOME or XDG_CACHE_HOME")
		}
	case name == "project":
		if err := project.Check(h.root); err != nil {
			return nil, err
		}
		value = h.root
	case kind == "if" || kind == "unless":
		conditions := map[string]bool{
			"private": h.CanRedirect, "terminal": h.OnTerminal, "project": h.IsProject,
			"linux": runtime.GOOS == "linux",
		}
		holds, isKnown := conditions[argument]
		if !isKnown {
			return nil, fmt.Errorf("${%s} is unknown; the conditions are private, terminal, project and linux", name)
		} else if holds == (kind == "if") {
			return h.expansion.count([]string{""})
		}
	case kind == "env" && argument != "":
		return h.expansion.count([]string{settings.WithoutSecrets(os.Getenv(argument))})
	case kind == "dir" && argument != "":
		variable, fallback, hasFallback := strings.Cut(argument, "|")
		fallback, inHome := strings.CutPrefix(fallback, "~/")
		if hasFallback && !inHome {
			return nil, fmt.Errorf("the default in ${%s} must start with ~/", name)
		}
		value = project.EnvDir(variable, fallback)
	case kind == "host" && argument != "":
		value = h.apiHost(argument)
	case kind == "go" && argument != "":
		value = h.goSetting(argument)
	case toolDirs[name] != nil:
		value = toolDirs[name]()
	case name == "npm:registry":
		value = h.npmRegistry()
	case name == "bun:registry":
		value = h.bunRegistry()
	case name == "git:parameters":
		value = gitParameters()
	case name == "network":
		value = "offline"
		if h.isOnline() {
			value = "online"
		}
	default:
		return nil, fmt.Errorf("unknown variable ${%s}; %s", name, dollarHint)
	}
	if value == "" {
		return h.expansion.count(nil)
	}
	return h.expansion.count([]string{value})
}

func (h *host) isOnline() bool {
	isConnect := func(f grant.Facet) bool { return f.Mode() == grant.Connect }
	return h.HasHosts || slices.ContainsFunc(h.Grant.Facets(), isConnect)
}

// readTrusted returns the text of one of the user's files, or "" if a contained program could have chosen it.
func (h *host) readTrusted(file string) string {
	if !filepath.IsAbs(file) || h.isSuspect(file) {
		return ""
	}
	return readText(file)
}

// npmRegistry returns the user's registry, without any password in its address.
func (h *host) npmRegistry() string {
	stated := cmp.Or(npmVariable("registry"), settings.ParseNpm(h.readTrusted(underHome(".npmrc"))).Value("registry"))
	address, err := url.Parse(strings.Trim(stated, `"`))
	if err != nil || address.Host == "" {
		return ""
	}
	address.User = nil
	return settings.WithoutLogins(address.String())
}

// bunRegistry is npmRegistry, unless a file that ranks above ~/.npmrc names one.
func (h *host) bunRegistry() string {
	namesOne := func(file string) bool { return strings.Contains(readText(file), "registry") }
	hasOwn := settings.ParseNpm(readText(h.Project+"/.npmrc")).Value("registry") != ""
	if hasOwn || namesOne(h.Project+"/bunfig.toml") || namesOne(underHome(".bunfig.toml")) {
		return ""
	}
	return h.npmRegistry()
}

// goSetting answers as "go env" would. Running go would let the project's go.mod choose a toolchain.
func (h *host) goSetting(name string) string {
	value := os.Getenv(name)
	if value == "" {
		value = settings.ParseGo(h.readTrusted(cmp.Or(os.Getenv("GOENV"), goSettingsFile()))).Value(name)
	}
	switch {
	case name == "GOPATH" && value == "":
		return underHome("go")
	case filepath.IsAbs(value):
	case name == "GOCACHE":
		caches, _ := os.UserCacheDir()
		return filepath.Join(caches, "go-build")
	case inGoPath[name] != "":
		if first, _, _ := strings.Cut(h.goSetting("GOPATH"), ":"); filepath.IsAbs(first) {
			return filepath.Join(first, inGoPath[name])
		}
		return ""
	}
	return value
}

// inGoPath has the defaults that lie in GOPATH. Go has no setting for sumdb, which cannot be moved.
var inGoPath = map[string]string{"GOMODCACHE": "pkg/mod", "GOBIN": "bin", "sumdb": "pkg/sumdb"}

// expansion is what a run's variables have cost so far. Each entry's cost is bounded, but entries can be many.
type expansion struct {
	uses     int
	size     int // of the values
	lists    int // uses that gave several values, and so multiplied an entry
	searches int // programs and files that were looked for
}

func (e *expansion) check() error {
	const maxUses, maxSize, maxLists, maxSearches = 1 << 16, 4 << 20, 256, 4096
	switch {
	case e.uses > maxUses:
		return fmt.Errorf("a run may use variables %d times", maxUses)
	case e.size > maxSize:
		return errors.New("the variables of a run may give 4 MiB of text")
	case e.lists > maxLists:
		return fmt.Errorf("a run may use variables that have several values %d times", maxLists)
	case e.searches > maxSearches:
		return fmt.Errorf("the variables of a run may look for %d names", maxSearches)
	}
	return nil
}

func (e *expansion) count(values []string) ([]string, error) {
	e.uses++
	for _, value := range values {
		e.size += len(value)
	}
	if len(values) > 1 {
		e.lists++
	}
	return values, e.check()
}

// Expand parses a spec as a person writes it: the path may start with ~, or be relative to dir.
func Expand(spec, dir string) ([]grant.Facet, error) {
	for _, prefix := range []string{"fs:ro:", "fs:rw:"} {
		if path, ok := strings.CutPrefix(spec, prefix); ok && path != "" {
			absolute, err := Absolute(path, dir)
			if err != nil {
				return nil, &grant.SpecError{Spec: spec, Reason: err.Error()}
			}
			return grant.ParseSpec(prefix + absolute)
		}
	}
	return grant.ParseSpec(spec)
}

// Absolute expands ~ and returns a clean absolute path that names the same file.
func Absolute(path, dir string) (string, error) {
	first, rest, _ := strings.Cut(path, "/")
	switch {
	case first == "~":
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		path = home + "/" + rest
	case strings.HasPrefix(first, "~"):
		return "", errors.New("~name is not expanded; write the full path, or ./~name for a file of that name")
	case first != "":
		path = dir + "/" + path
	}
	// After a symlink, ".." does not lead where the text suggests.
	if slices.Contains(strings.Split(path, "/"), "..") {
		if o := resolve.Describe(path); o != nil {
			return o.Path, nil
		}
	}
	return filepath.Clean(path), nil
}
