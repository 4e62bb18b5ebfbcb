package profile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/shlex"

	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/project"
)

// sshFiles returns what ssh and git need of the user's to go through the agent: settings, known hosts and public keys.
func (h *host) sshFiles() (files []string) {
	files = h.glob(underHome(".ssh"), "*.pub", "known_hosts*", "allowed_signers")
	for _, config := range []string{underHome(".ssh/config"), "/etc/ssh/ssh_config"} {
		files = append(files, h.sshConfigs(config)...)
	}
	user := h.gitUser()
	keys := []string{"user.signingkey", "gpg.ssh.allowedsignersfile", "gpg.ssh.revocationfile"}
	for _, named := range user.Paths(user.Shared().Settings, keys...) {
		if filepath.IsAbs(named) {
			files = append(files, named, named+".pub")
		}
	}
	// A file is judged by its contents, whatever it is called.
	return slices.DeleteFunc(files, func(file string) bool { return !exists(file) || !holdsNoKey(file) })
}

// sshConfigs returns a configuration file and those that it includes.
func (h *host) sshConfigs(first string) []string {
	files := []string{first}
	for i := 0; i < len(files) && i < maxProfiles; i++ {
		for line := range strings.Lines(h.readTrusted(files[i])) {
			words, _ := shlex.Split(strings.Replace(line, "=", " ", 1))
			for j := 1; j < len(words) && strings.EqualFold(words[0], "include"); j++ {
				pattern, _ := Absolute(words[j], filepath.Dir(first))
				found, _ := filepath.Glob(pattern)
				files = append(files, found...)
				if len(found) > 0 && found[0] != pattern {
					files = append(files, filepath.Dir(found[0])) // ssh has to list it
				}
			}
		}
	}
	return files
}

// holdsNoKey takes a file, or a directory of files. A directory that is likely to gain a key does not pass.
func holdsNoKey(path string) bool {
	entries, _ := os.ReadDir(path)
	mayBeKey := func(e os.DirEntry) bool { return e.IsDir() || e.Type().IsRegular() && isPrivateKey(path+"/"+e.Name()) }
	isKeyDir := filepath.Base(resolve.Canonical(path)) == ".ssh"
	return !isKeyDir && !isPrivateKey(path) && !slices.ContainsFunc(entries, mayBeKey)
}

// isPrivateKey is false for a file that is too large to be read here. known_hosts can be that large, and no key is.
func isPrivateKey(file string) bool {
	text := readText(file)
	has := func(mark string) bool { return strings.Contains(text, mark) }
	return has("PRIVATE KEY") || has("PuTTY-User-Key") || has("\x00")
}

// askGnuPG runs a program of GnuPG's on the user's own keys. Doing so starts the agent, if it is not running.
func (h *host) askGnuPG(program string, args ...string) string {
	home := project.EnvDir("GNUPGHOME", ".gnupg")
	if !exists(home) || h.isSuspect(home) {
		return ""
	}
	return h.ask(program, os.Environ(), args...)
}

// gpgAgent returns the agent's restricted socket. The ordinary one would export a key that has no passphrase.
func (h *host) gpgAgent() []string {
	h.askGnuPG("gpgconf", "--launch", "gpg-agent")
	return strings.Fields(h.askGnuPG("gpgconf", "--list-dirs", "agent-extra-socket"))
}

// gpgPublicKeys returns a keyring with the public halves of the user's own keys.
func (h *host) gpgPublicKeys() string {
	var own []string
	for line := range strings.Lines(h.askGnuPG("gpg", "--batch", "--with-colons", "--list-secret-keys")) {
		if fields := strings.Split(line, ":"); fields[0] == "sec" && len(fields) > 4 {
			own = append(own, fields[4])
		}
	}
	if own == nil {
		return ""
	}
	return h.askGnuPG("gpg", append([]string{"--batch", "--export-options", "export-minimal", "--export"}, own...)...)
}
