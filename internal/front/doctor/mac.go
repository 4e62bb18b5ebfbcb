package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/room/relay/trust"
	"github.com/contain/contain/launcher"
)

// A chore is something that ordinary tools do, and that Seatbelt could break. Its script prints only "done".
type chore struct {
	name, script string
	// needs is a test of whether the machine has the tools.
	needs  string
	adjust func(*launcher.Cmd)
}

// hasDeveloperTools keeps Apple's stubs from offering to install them.
const hasDeveloperTools = "xcode-select -p"

const watchScript = `node -e 'const fs = require("fs")
fs.watch(".", {recursive: true}, () => { console.log("done"); process.exit() })
setInterval(() => fs.writeFileSync("watched", ""), 50); setTimeout(process.exit, 5000)'`

func chores() []chore {
	return []chore{
		{name: "mktemp", script: `file=$(mktemp) && rm "$file" && echo done`},
		{name: "a here-document, in a directory that is not writable",
			script: "cd /usr && /bin/bash -c 'cat <<END\ndone\nEND'"},
		{name: "Apple's git, with no complaint of its cache", needs: hasDeveloperTools,
			script: "/usr/bin/git --version >/dev/null && echo done"},
		{name: "Apple's cc", needs: hasDeveloperTools,
			script: "echo 'int main(void) { return 0; }' | /usr/bin/cc -x c -o built - && echo done"},
		{name: "a framework's Python, by an allowlist", needs: hasDeveloperTools,
			script: `/usr/bin/python3 -c 'print("done")'`, adjust: func(cmd *launcher.Cmd) {
				cmd.Profiles[len(cmd.Profiles)-1].Grant = grant.MustParse("exec:allowlist:/usr/bin/python3")
			}},
		{name: "a pool of Python's processes", needs: hasDeveloperTools, script: `/usr/bin/python3 -c '` +
			`import concurrent.futures as c; print(c.ProcessPoolExecutor(1).submit(str, "done").result())'`},
		{name: "watching a directory", needs: "command -v node", script: watchScript,
			adjust: func(cmd *launcher.Cmd) { _ = cmd.LoadProfiles("node") }},
		{name: "ttyname", needs: "script -q /dev/null true",
			script: "script -q /dev/null tty </dev/null | grep -q /dev/ttys && echo done",
			adjust: func(cmd *launcher.Cmd) { cmd.Grant = cmd.Grant.Union(grant.MustParse("pty:on")) }},
		{name: "the configuration daemon", needs: "scutil --get ComputerName",
			script: "scutil --proxy | grep -q dictionary && echo done"},
		{name: "a domain of preferences", needs: "defaults domains",
			script: "defaults read -g AppleLocale >/dev/null && echo done",
			adjust: func(cmd *launcher.Cmd) { cmd.Preferences = []string{"kCFPreferencesAnyApplication"} }},
		{name: "the keychain and other preferences stay closed", needs: "security default-keychain",
			script: "{ security default-keychain || defaults read -g AppleLocale; } >/dev/null 2>&1 || echo done"},
		{name: "guards", script: "{ cat hidden || rm kept; } 2>/dev/null || { test -s kept && echo done; }",
			adjust: func(cmd *launcher.Cmd) { cmd.Hide, cmd.Protect = []string{"hidden"}, []string{"kept"} }},
	}
}

// tryMac tries what has never been seen to work on a Mac. It uses a scratch directory, and servers of its own.
func (d *Diagnosis) tryMac(dir string) {
	release, _ := exec.Command("/usr/bin/sw_vers", "-productVersion").Output()
	d.Release = "macOS " + strings.TrimSpace(string(release)) + " on " + runtime.GOARCH
	work := dir + "/work"
	write := func(name string) error { return os.WriteFile(work+"/"+name, []byte(decoyText), 0o600) }
	if err := errors.Join(os.Mkdir(work, 0o700), write("hidden"), write("kept")); err != nil {
		d.try("making a scratch directory", err)
		return
	}
	for _, c := range append(chores(), hostChore()) {
		d.tryChore(c, work)
	}
	cmd := scratchCommand(work, `read line <../decoy`)
	_ = cmd.Run() // the read is meant to fail
	var err error
	if !wasBlocked(cmd, esauth.Read) {
		err = fmt.Errorf("there is no record of it; the warnings were %q", cmd.Warnings())
	}
	d.try("a denial is reported", err)
}

func scratchCommand(dir, script string) *launcher.Cmd {
	own, _ := grant.Parse(policy.WriteAccess.Spec(dir))
	cmd := launcher.Command(context.Background(), own, "/bin/sh", "-c", script)
	cmd.Profiles = []launcher.Profile{launcher.SystemProfile(), {Name: "programs", Grant: grant.MustParse("exec:full")}}
	cmd.Dir, cmd.TempDir, cmd.Timeout, cmd.NamesFlags = dir, true, time.Minute, true
	return cmd
}

func (d *Diagnosis) tryChore(c chore, dir string) {
	if c.needs != "" && exec.Command("/bin/sh", "-c", c.needs).Run() != nil {
		problem := "this fails outside: " + c.needs
		d.Trials = append(d.Trials, Trial{Name: c.name, Passed: true, Skipped: true, Problem: problem})
		return
	}
	cmd := scratchCommand(dir, c.script)
	if c.adjust != nil {
		c.adjust(cmd)
	}
	output, err := cmd.CombinedOutput()
	if strings.TrimSpace(string(output)) == "done" {
		d.try(c.name, nil)
		return
	}
	var refused []string
	for _, r := range cmd.Records() {
		seen := r.Observation.Call + " " + cmp.Or(r.Observation.Resource.CanonicalPath.Value, r.Observation.Target)
		if r.Enforcement.Outcome == esauth.Blocked && !slices.Contains(refused, seen) {
			refused = append(refused, seen)
		}
	}
	refused = refused[max(0, len(refused)-8):] // the last few are the likely cause
	problem := fmt.Sprintf("it printed %.300q (%v), and was refused %q", output, err, refused)
	if home, _ := os.UserHomeDir(); len(home) > 1 {
		problem = strings.ReplaceAll(problem, home, "~") // the text is to be pasted in public
	}
	d.try(c.name, errors.New(problem))
}

// hostChore has curl send a secret through the relay, to a server that lives as long as this process.
func hostChore() chore {
	const name, key = "a host and a secret, through the relay", "decoy-key-0123456789"
	const script = `curl -sS -H "X-Api-Key: $KEY" "$URL"`
	return chore{name: name, needs: "command -v curl", script: script, adjust: func(cmd *launcher.Cmd) {
		authority, leaves, err := trust.Issue([]string{"127.0.0.1"})
		if err != nil {
			return // the script then fails
		}
		config := &tls.Config{Certificates: []tls.Certificate{*leaves["127.0.0.1"]}}
		listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
		if err != nil {
			return
		}
		answers := map[bool]string{true: "done", false: "the key was not swapped"}
		answer := func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, answers[r.Header.Get("X-Api-Key") == key])
		}
		go http.Serve(listener, http.HandlerFunc(answer)) //nolint:errcheck // it never ends
		roots := filepath.Dir(cmd.Dir) + "/authority.pem"
		_ = os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority}), 0o600)
		cmd.Env = append(cmd.Environ(), "URL=https://"+listener.Addr().String(), "SSL_CERT_FILE="+roots)
		cmd.Secrets = []launcher.Secret{{Name: "KEY", Hosts: []string{listener.Addr().String()}, Value: key}}
	}}
}
