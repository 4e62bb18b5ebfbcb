package profile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/lib/option"
	"github.com/contain/contain/internal/lib/settings"
)

// Claude Code's ~/.claude.json has its preferences, its MCP servers with their tokens, and an entry for each project.

const claudeTrustKey = "hasTrustDialogAccepted"

type object = map[string]any

// parseObject returns nil for anything but a JSON object.
func parseObject(text []byte) (parsed object) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&parsed) != nil {
		return nil
	}
	return parsed
}

// child returns nil if the value is no object.
func child(parent object, key string) object {
	value, _ := parent[key].(object)
	return value
}

// shareClaudeSettings merges into the copy what has changed outside, except where a session has changed the same value.
func (h *host) shareClaudeSettings(f fileSeed, warn func(option.Message)) error {
	text, err := os.ReadFile(f.source)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = []byte("{}"), nil
	}
	offered := parseObject(text)
	if err != nil || offered == nil {
		return cmp.Or(err, errNotNow) // it may be half written
	}
	defer f.lockAsClaudeDoes()()
	text, err = f.read()
	current, isThere := parseObject(text), !errors.Is(err, fs.ErrNotExist)
	if isThere && current == nil {
		return errNotNow
	}
	given, needsKey, ownPaths := parseObject(f.note.Given), !h.hasClaudeSignIn(f), h.claudeProjects()
	isOwn := func(dir string) bool {
		return resolve.Within(dir, h.root) || slices.Contains(ownPaths, dir)
	}
	switch {
	case !isThere:
		given = nil
	case f.note.Version == 0 && len(offered) > 0 && !h.InSession:
		// The copy may have the whole file. Sessions have written to it too, so it is saved before it is stripped.
		keeps := func(dir string) bool { return isOwn(dir) || child(offered, "projects")[dir] == nil }
		stripClaudeSettings(current, needsKey, keeps)
		if f.note.file != "" && !reflect.DeepEqual(current, parseObject(text)) {
			if err := os.WriteFile(f.note.file+".before", text, 0o600); err != nil {
				return err
			}
			warn(option.Sprintf("secrets and other projects are taken out of the copy of %s; it is saved as %s.before",
				f.source, f.note.file))
		}
	}
	// A project can inherit trust from a directory above it, of whose entry nothing else is needed.
	above := object{}
	for dir := range child(offered, "projects") {
		trust := child(child(offered, "projects"), dir)[claudeTrustKey]
		if trust == true && resolve.Within(h.root, dir) && !isOwn(dir) {
			above[dir] = object{claudeTrustKey: trust}
		}
	}
	leftOut := stripClaudeSettings(offered, needsKey, isOwn)
	maps.Copy(child(offered, "projects"), above)
	// All projects share the copy, and a session of another may be running.
	for dir := range child(given, "projects") {
		entry, projects := child(child(given, "projects"), dir), child(offered, "projects")
		isOnlyTrust := len(entry) == 1 && resolve.Within(h.root, dir)
		if projects != nil && !isOwn(dir) && !isOnlyTrust {
			projects[dir] = entry
		}
	}
	for _, server := range leftOut {
		if !slices.Contains(f.note.LeftOut, server) {
			f.note.LeftOut = append(f.note.LeftOut, server)
			warn(option.Sprintf("the MCP server %q in %s is left out, since it may hold a secret; "+
				"write that as ${NAME}, and pass NAME with %s or -e", server, f.source, option.Secret))
		}
	}
	if f.note.Given, err = json.Marshal(offered); err != nil {
		return err
	}
	merged := merge(given, current, offered)
	if reflect.DeepEqual(merged, parseObject(text)) {
		return nil
	}
	if text, err = json.MarshalIndent(merged, "", "  "); err != nil {
		return err
	}
	return f.write(text, isThere)
}

// lockAsClaudeDoes makes the lock directory that Claude Code makes while it saves. It gives up after half a second.
func (f fileSeed) lockAsClaudeDoes() (unlock func()) {
	for range 50 {
		if err := f.dir.Mkdir(f.name+".lock", 0o700); err == nil {
			return func() { _ = f.dir.Remove(f.name + ".lock") } // Claude Code removes a stale one
		} else if !errors.Is(err, fs.ErrExist) {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return func() {}
}

// claudeProjects returns the main work tree of a linked one, since Claude Code keeps one entry for both.
func (h *host) claudeProjects() (dirs []string) {
	repositories, _ := h.gitRepository()
	for _, dir := range repositories {
		if filepath.Base(dir) == ".git" {
			dirs = append(dirs, filepath.Dir(dir))
		}
	}
	return dirs
}

// hasClaudeSignIn reports whether Claude Code can do without the key that a Console sign-in leaves in its settings.
func (h *host) hasClaudeSignIn(f fileSeed) bool {
	if os.Getenv("ANTHROPIC_API_KEY")+os.Getenv("ANTHROPIC_AUTH_TOKEN")+os.Getenv("CLAUDE_CODE_OAUTH_TOKEN") != "" {
		return true
	}
	f.name = filepath.Join(filepath.Dir(f.name), ".credentials.json")
	text, _ := f.read() // with none, there is no such sign-in
	return parseObject(text)["claudeAiOauth"] != nil
}

// stripClaudeSettings removes the secrets and the projects not to be kept. It returns the MCP servers that it removed.
func stripClaudeSettings(all object, needsKey bool, keeps func(dir string) bool) (leftOut []string) {
	key, projects := all["primaryApiKey"], child(all, "projects")
	// These map each repository to the places where it is checked out.
	maps.DeleteFunc(all, func(name string, _ any) bool { return strings.HasSuffix(name, "RepoPaths") })
	maps.DeleteFunc(projects, func(dir string, _ any) bool { return !keeps(dir) })
	scopes := []object{all}
	for dir := range projects {
		scopes = append(scopes, child(projects, dir))
	}
	for _, scope := range scopes {
		for _, values := range []object{scope, child(scope, "env")} {
			maps.DeleteFunc(values, func(name string, value any) bool {
				switch value := value.(type) {
				case string:
					return settings.IsSecret(name, value) || settings.WithoutLogins(value) != value
				case object, []any:
					return settings.IsSecret(name, "")
				}
				return false
			})
		}
		servers := child(scope, "mcpServers")
		for _, name := range slices.Sorted(maps.Keys(servers)) {
			if mayHoldSecret("", servers[name]) {
				delete(servers, name)
				leftOut = append(leftOut, name)
			}
		}
	}
	if key != nil && needsKey {
		all["primaryApiKey"] = key
	}
	return leftOut
}

// mayHoldSecret looks through part of an MCP server's definition. A reference such as ${TOKEN} is no secret.
func mayHoldSecret(name string, value any) bool {
	switch value := value.(type) {
	case object:
		for key, each := range value {
			if name == "headers" {
				key = name // any header may carry a login
			}
			if mayHoldSecret(key, each) {
				return true
			}
		}
	case []any:
		for _, each := range value {
			if mayHoldSecret(name, each) {
				return true
			}
			// An option names the argument that follows it.
			if name, _ = each.(string); !strings.HasPrefix(name, "-") || strings.Contains(name, "=") {
				name = ""
			}
		}
	case string:
		return textMayHoldSecret(name, value)
	}
	return false
}

var (
	// A reference goes together with what names it, as in "Authorization: Bearer ${TOKEN}" and "user:${PASSWORD}@".
	referencePattern  = settings.Pattern(`([\w-]+[:=] ?)?(Bearer |Basic |[Tt]oken )?\$\{\w+\}@?`)
	assignmentPattern = settings.Pattern(`(?:--([\w-]+) +|([\w-]+)["']?[:=] ?)([^\s/-]\S*)`)
	tokenPattern      = settings.Pattern(`[A-Za-z0-9]{20,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
)

func textMayHoldSecret(name, text string) bool {
	text = referencePattern().ReplaceAllString(text, "")
	if strings.Trim(text, "-") == "" || name == "command" || name == "headersHelper" {
		return settings.WithoutLogins(text) != text
	}
	for _, assignment := range assignmentPattern().FindAllStringSubmatch(text, -1) {
		if settings.IsSecret(assignment[1]+assignment[2], assignment[3]) {
			return true
		}
	}
	// A token may also stand alone, or in the path of an address.
	isRandom := func(word string) bool {
		return strings.ContainsAny(word, "0123456789") && strings.Trim(word, "0123456789") != ""
	}
	return settings.IsSecret(name, text) || settings.WithoutLogins(text) != text ||
		slices.ContainsFunc(tokenPattern().FindAllString(text, -1), isRandom)
}

// merge returns current, with each value that is still as it was given replaced by what is offered now.
func merge(given, current, offered object) object {
	merged := object{}
	maps.Copy(merged, current)
	for _, key := range slices.Concat(slices.Collect(maps.Keys(given)), slices.Collect(maps.Keys(offered))) {
		value, isOffered := offered[key]
		switch {
		case !reflect.DeepEqual(current[key], given[key]):
			if child(current, key) != nil && child(offered, key) != nil {
				merged[key] = merge(child(given, key), child(current, key), child(offered, key))
			}
		case isOffered:
			merged[key] = value
		default:
			delete(merged, key)
		}
	}
	return merged
}
