package profile

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/settings"
)

// Without the user's settings a tool can be less safe than outside, and their files can
// hold tokens. A tool that can be pointed to another file gets a copy without them.

// copiesDir is where the copies are kept, in the project's cache.
const copiesDir = "settings"

// readSettings returns the text of one of the user's files, or "" if the file is absent or cannot be trusted.
func (h *host) readSettings(file string) string {
	if !filepath.IsAbs(file) {
		return ""
	}
	data, err := h.readUnlessPlanted(file)
	if err == nil {
		return string(data)
	}
	if !errors.Is(err, fs.ErrPermission) { // the tool could not read it either
		h.warnf("the settings in %s do not apply: %v", file, err)
	}
	return ""
}

// readUnlessPlanted reads the very file that it checked, since another run could swap a symlink in meanwhile.
func (h *host) readUnlessPlanted(name string) ([]byte, error) {
	o, err := resolve.Find(name)
	if err != nil {
		return nil, err
	}
	defer o.Close()
	if !o.Exists() || o.Path == os.DevNull {
		return nil, nil
	}
	if link := h.plantedLink(o); link != "" {
		return nil, fmt.Errorf("a contained program could have made the symlink %s", link)
	}
	file, err := o.Open()
	if err != nil {
		return nil, err
	}
	return readAndClose(file)
}

// readForCopy is readSettings for a file whose settings a session will get in a copy.
func (h *host) readForCopy(file string) string {
	h.copied = append(h.copied, file)
	return h.readSettings(file)
}

// settingsCopy returns where a tool's settings will be, if it has any.
func (h *host) settingsCopy(tool string) ([]string, error) {
	// own is the user's file, for the tools that have a variable which names it.
	own := map[string]string{
		"npm": npmVariable("userconfig"), "pip": os.Getenv("PIP_CONFIG_FILE"), "go": os.Getenv("GOENV"),
	}[tool]
	dir := filepath.Join(h.cache, copiesDir)
	if filepath.Dir(own) == dir {
		return []string{own}, nil // a child session has its parent's copy, and cannot make its own
	}
	var text string
	switch tool {
	case "npm":
		text = h.npmSettings(own).Carried()
	case "pip":
		text = h.pipSettings(own).Carried()
	case "go":
		text = h.goSettings(own).Carried()
	case "maven":
		text = h.mavenSettings()
	case "gradle":
		file := project.EnvDir("GRADLE_USER_HOME", ".gradle") + "/gradle.properties"
		text = settings.ParseProperties(h.readForCopy(file)).Carried()
	case "gpg":
		text = h.gpgPublicKeys()
	case "zsh":
		text = zshStartup
	default:
		const tools = "npm, pip, go, maven, gradle, gpg and zsh"
		return nil, fmt.Errorf("${settings:%s} is unknown; the tools are %s", tool, tools)
	}
	if text == "" || h.cache == "" {
		return nil, nil
	}
	// The copy is named by its contents, since runs side by side may have different settings.
	sum := sha256.Sum256([]byte(text))
	name := fmt.Sprintf("%s-%x", tool, sum[:8])
	h.copies[name] = text
	return []string{filepath.Join(dir, name)}, nil
}

func npmVariable(setting string) string {
	return cmp.Or(os.Getenv("npm_config_"+setting), os.Getenv("NPM_CONFIG_"+strings.ToUpper(setting)))
}

func (h *host) npmSettings(own string) settings.File {
	var defaults settings.File
	if !h.isOnline() {
		defaults = settings.ParseNpm("prefer-offline=true\naudit=false")
	}
	file := cmp.Or(own, underHome(".npmrc"))
	// A file that a contained program could have written must not say which other file is copied.
	global := h.npmGlobalFile(settings.ParseNpm(h.readTrusted(file)))
	return settings.Merge(defaults, settings.ParseNpm(h.readForCopy(global)), settings.ParseNpm(h.readForCopy(file)))
}

func (h *host) npmGlobalFile(user settings.File) string {
	if file := cmp.Or(npmVariable("globalconfig"), user.Value("globalconfig")); file != "" {
		return file
	}
	prefix := cmp.Or(npmVariable("prefix"), user.Value("prefix"))
	if rest, inHome := strings.CutPrefix(prefix, "~/"); inHome {
		prefix = underHome(rest)
	}
	if nodes := h.onPath("node"); prefix == "" && len(nodes) > 0 {
		prefix = filepath.Dir(filepath.Dir(resolve.Canonical(nodes[0])))
	}
	if prefix == "/usr" && !exists("/usr/etc/npmrc") {
		return "/etc/npmrc" // where distributions put it
	}
	return prefix + "/etc/npmrc"
}

func (h *host) pipSettings(own string) settings.File {
	if own == os.DevNull {
		return nil
	}
	var files []string
	for _, dir := range filepath.SplitList(cmp.Or(os.Getenv("XDG_CONFIG_DIRS"), "/etc/xdg")) {
		files = append(files, dir+"/pip/pip.conf")
	}
	files = append(files, "/etc/pip.conf")
	user := []string{underHome(".pip/pip.conf"), xdgConfig() + "/pip/pip.conf"}
	if runtime.GOOS == "darwin" {
		files = []string{"/Library/Application Support/pip/pip.conf"}
		user = append(user, underHome("Library/Application Support/pip/pip.conf"))
	}
	if !exists(own) {
		files = append(files, user...)
	}
	var merged settings.File
	for _, file := range files {
		merged = settings.Merge(merged, settings.ParsePip(h.readForCopy(file)))
	}
	// Pip ranks the copy above a virtual environment's own file, so what that sets is left out.
	site := readText(cmp.Or(os.Getenv("VIRTUAL_ENV"), h.Project+"/.venv") + "/pip.conf")
	return settings.Merge(merged.Without(settings.ParsePip(site)), settings.ParsePip(h.readForCopy(own)))
}

func (h *host) goSettings(own string) settings.File {
	// The program in GOCACHEPROG would share the build cache with builds outside.
	return settings.ParseGo(h.readForCopy(cmp.Or(own, goSettingsFile()))).Without(settings.File{{Name: "GOCACHEPROG"}})
}

func goSettingsFile() string {
	config, _ := os.UserConfigDir()
	return filepath.Join(config, "go/env")
}

// gitParameters returns the settings that GIT_CONFIG_COUNT gives, without the secret ones, as git hands them to itself.
func gitParameters() string {
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	var pairs []string
	for _, v := range gitdata.CountedVariables() {
		if value, ok := settings.Carry(v.Key, v.Value); ok {
			pairs = append(pairs, quote(v.Key)+"="+quote(value))
		}
	}
	return strings.Join(pairs, " ")
}

func (h *host) mavenSettings() string {
	file := underHome(".m2/settings.xml")
	text, _, err := settings.CarryXML(h.readForCopy(file))
	if err != nil {
		h.warnf("the settings in %s do not apply: %v", file, err)
	}
	return text
}
