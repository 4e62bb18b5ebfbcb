package advice

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/grant"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/core/resolve"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/lib/settings"
)

// Risk is what a flag would hand over beyond the operation that asked for it.
type Risk struct {
	// Exposes completes "It exposes".
	Exposes string
	// Advice names the safe way. Instead is that way, if it can be taken without the user's judgement.
	Advice  string
	Instead []Flag
}

// RiskOf returns nil for a flag with no risk. The object is the path that the operation was on, if any.
func (s *Site) RiskOf(flag Flag, object string) *Risk {
	switch facet := flag.Facet(); {
	case flag == Flag{HardlinksFlag, string(policy.AllowLinks)}:
		return &Risk{Exposes: "files outside the grant, through their links", Advice: "replace the link with a copy"}
	case flag.Name == HardlinksFlag && s.isCredential(object):
		return s.credentialRisk(object, aCredential)
	case facet.Kind() == grant.Net:
		return s.netRisk(facet)
	case facet.Kind() == grant.FS:
		return s.pathRisk(facet.Path(), policy.AccessOf(facet), object)
	}
	return nil
}

// Caution puts the risk of a denial's flags in a sentence, or returns "".
func (s *Site) Caution(r esauth.Record) string {
	if r.Policy.Guard != (esauth.Guard{}) {
		return report.CautionFor(r.Policy.Guard)
	}
	return s.firstRisk(FlagsOf(r.Policy.Flags), r.Observation.Resource.CanonicalPath.Value).caution()
}

func (r *Risk) caution() string {
	if r == nil {
		return ""
	}
	return "that exposes " + r.Exposes + "; " + r.Advice
}

func (s *Site) firstRisk(flags []Flag, object string) *Risk {
	for _, flag := range flags {
		if risk := s.RiskOf(flag, object); risk != nil {
			return risk
		}
	}
	return nil
}

func (s *Site) pathRisk(path string, access policy.Access, object string) *Risk {
	var mode fs.FileMode
	if s.presumed != nil {
		mode = *s.presumed
	} else if info, err := os.Lstat(path); err == nil {
		mode = info.Mode()
	}
	writes := access == policy.WriteAccess
	switch {
	case mode&fs.ModeSocket != 0 && writes:
		return s.socketRisk(path)
	case s.isCredential(path):
		return s.credentialRisk(path, aCredential)
	case IsTemporaryDir(path):
		return s.orPrivate("all of "+s.name(path), path, object)
	case s.IsTooWide(path):
		return &Risk{Exposes: "your home directory", Advice: grantOnly}
	case s.IsUserBase(path):
		return s.orPrivate("all of "+s.name(path), ownDir(path, object), object)
	case s.isShared(path):
		return &Risk{Exposes: "all of " + s.name(path), Advice: grantOnly}
	case s.isInProject(path):
		return nil
	case s.Project != "" && resolve.Within(s.Project, path):
		return &Risk{Exposes: otherProjects, Advice: grantOnly}
	case writes && s.cacheOf(path) != "":
		return s.orPrivate("a cache that is trusted outside", s.cacheOf(path), object)
	case writes && s.runsOutside(path):
		const advice = "make that change yourself, or have it written in the project"
		return &Risk{Exposes: "what later runs outside", Advice: advice}
	case writes && filepath.Base(filepath.Dir(path)) == ".ssh":
		return s.credentialRisk(path, "a credential store")
	case mode&fs.ModeDevice != 0 && (mode&fs.ModeCharDevice == 0 || isAmong(path, "/dev/mem /dev/kmem /dev/port")):
		return &Risk{Exposes: "a whole disk, or the machine's memory", Advice: "use an image file"}
	case mode.IsDir():
		return s.treeRisk(path, writes)
	}
	return nil
}

const (
	grantOnly     = "grant only the part that it needs, and make that first if it is new"
	otherProjects = "other projects"
	aCredential   = "a credential"
	aServer       = "the powers of the server behind "
)

// treeRisk looks at what lies beneath a directory.
func (s *Site) treeRisk(dir string, writes bool) *Risk {
	if slices.ContainsFunc(strings.Split(dir, "/"), isPackages) {
		return nil
	}
	switch found := s.survey(dir); {
	case found.isSkipped:
		return &Risk{Exposes: "a directory that was not looked through", Advice: grantOnly}
	case found.credential != "":
		return s.credentialRisk(found.credential, aCredential+", "+s.name(found.credential))
	case found.project != "" && s.cacheOf(dir) == "":
		return &Risk{Exposes: otherProjects, Advice: grantOnly}
	case found.socket != "" && writes:
		return s.socketRisk(found.socket)
	}
	return nil
}

// ownDir returns the tool's own directory in a base such as ~/.cache, or the base if the tool keeps a file there.
func ownDir(base, object string) string {
	if object == base || !resolve.Within(object, base) || filepath.Dir(object) == base && filepath.Ext(object) != "" {
		return base
	}
	return child(base, object)
}

// orPrivate offers a private directory, unless the user has named the file, and so expects the real one.
func (s *Site) orPrivate(exposes, dir, object string) *Risk {
	// A private directory refuses only a change around a granted file, such as a database's log.
	isOfDir := func(setting string) bool { return strings.HasPrefix(setting, dir+" (") }
	isPrivate := slices.ContainsFunc(s.settings("private"), isOfDir)
	if isPrivate || !s.CanRedirect() || object != "" && s.command.hasArgument(object) {
		return &Risk{Exposes: exposes, Advice: "name a place in the project, or grant a directory of its own"}
	}
	private := []Flag{{PrivateFlag, dir}}
	return &Risk{Exposes: exposes, Advice: quote(private...) + " gives it an empty one of its own", Instead: private}
}

const (
	sshAdvice    = "-p ssh logs in and signs through your agent, with no key readable"
	gpgAdvice    = "-p gpg signs through your agent, with no key readable"
	serverAdvice = "that server acts outside the sandbox; start one inside if you can"
)

func (s *Site) credentialRisk(path, exposes string) *Risk {
	r := &Risk{Exposes: exposes, Advice: "grant it only if you trust the command with it"}
	switch parts := strings.Split(path, "/"); {
	case slices.Contains(parts, ".ssh"):
		r.Advice = sshAdvice
	case slices.Contains(parts, ".gnupg"):
		r.Advice = gpgAdvice
	case isAmong(filepath.Base(path), ".npmrc .yarnrc.yml"):
		r.Advice = "-p node gives npm your settings without their secrets"
	case slices.Contains(parts, ".m2"), slices.Contains(parts, ".gradle"):
		r.Advice = "-p java gives Maven and Gradle your settings without their secrets"
	}
	return r
}

var (
	// dataServer knows the sockets of servers that ask for a login of their own, or only take messages.
	dataServer = settings.Pattern(`(?i)PGSQL|mysql|maria|redis|valkey|memcache|mongo|` +
		`^dev-log$|^log$|^db\.|^(systemd-)?userdb`)
	powerful = settings.Pattern(`(?i)docker|podman|containerd|crio|buildkit|libvirt|lxd|incus|snapd|` +
		`tailscale|dbus|/bus$|systemd|X11|wayland|tmux|screen|agent|ssh|gnupg|keyring|emacs|nvim|vscode`)
)

// socketRisk passes a server's socket only if the user chose it, or if it is known to lend nothing.
func (s *Site) socketRisk(path string) *Risk {
	r := &Risk{Exposes: aServer + filepath.Base(s.name(path)), Advice: serverAdvice}
	switch {
	case s.isSSHAgent(path):
		r.Advice = sshAdvice
	case strings.HasPrefix(filepath.Base(path), "S.gpg-agent"):
		r.Advice = gpgAdvice
	case dataServer().MatchString(filepath.Base(path)):
		return nil
	case !powerful().MatchString(path) && (s.IsTrusted || s.command.mentions(filepath.Base(path))):
		return nil
	}
	return r
}

func (s *Site) isSSHAgent(path string) bool {
	agent := os.Getenv("SSH_AUTH_SOCK")
	return agent != "" && resolve.Canonical(agent) == path
}
