package advice

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/esauth"
	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/lib/settings"
)

// This file tells of what a run lacked, other than by a denial.

// The kinds of setting by which a start record says what was withheld.
const (
	droppedEnv       = "dropped-env"
	droppedSecret    = "dropped-secret"
	closedDescriptor = "closed-descriptor"
)

// purpose is what tools use a variable for.
type purpose uint8

const (
	unknownPurpose purpose = iota
	forProxy
	forCertificates
	forAgent
	forMake
	forDatabase
)

func purposeOf(name string) purpose {
	isURL := strings.HasSuffix(name, "_URL") || strings.HasSuffix(name, "_URI") || strings.HasSuffix(name, "_DSN")
	isOfDatabase := func(word string) bool {
		return isAmong(word, "DATABASE DB POSTGRES POSTGRESQL PG MYSQL REDIS MONGO MONGODB AMQP DATASOURCE")
	}
	switch {
	case isAmong(name, proxyVariables):
		return forProxy
	case isAmong(name, "SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO PIP_CERT AWS_CA_BUNDLE CARGO_HTTP_CAINFO"):
		return forCertificates
	case isAmong(name, "SSH_AUTH_SOCK GPG_AGENT_INFO DOCKER_HOST"):
		return forAgent
	case isAmong(name, "MAKEFLAGS GNUMAKEFLAGS"):
		return forMake
	case isURL && slices.ContainsFunc(strings.Split(name, "_"), isOfDatabase), isAmong(name, "PGHOST PGPORT PGDATABASE PGUSER PGPASSWORD MYSQL_HOST"):
		return forDatabase
	}
	return unknownPurpose
}

// Withheld returns the settings that name the closed descriptors, and those of this process's variables that the command lacks and may use.
func Withheld(argv, env []string, closed []int) (withheld []esauth.Setting) {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		isWanted := value != "" && (purposeOf(name) != unknownPurpose || command(argv).expands(name))
		if !isWanted || slices.ContainsFunc(env, func(passed string) bool { return strings.HasPrefix(passed, name+"=") }) {
			continue
		}
		kind := droppedEnv
		if name != "SSH_AUTH_SOCK" && settings.IsSecret(name, value) || settings.WithoutLogins(value) != value {
			kind = droppedSecret
		}
		withheld = append(withheld, esauth.Setting{Kind: kind, Value: name, Origin: "default"})
	}
	for _, fd := range closed {
		withheld = append(withheld, esauth.Setting{Kind: closedDescriptor, Value: fmt.Sprint(fd), Origin: "default"})
	}
	return withheld
}

// expands reports whether the command line names a variable that a session does not get anew.
func (c command) expands(name string) bool {
	return len(name) > 1 && !isAmong(name, "PWD OLDPWD SHLVL TMPDIR TMUX_TMPDIR TMPPREFIX CONTAIN_GRANT") &&
		(c.mentions("$"+name) || c.mentions("${"+name) || len(name) > 3 && name == strings.ToUpper(name) && c.mentions(name))
}

func (s *Site) wasDropped(name string) bool { return slices.Contains(s.settings(droppedEnv), name) }

// note is a line of the report that is not about a denial.
type note struct {
	text  string
	paste []Flag
}

// outcome is what is known of a run when its notes are written.
type outcome struct {
	hasFailed bool
	// isExplained says that a denial is the likely cause, and triedNetwork that a connection was refused or failed.
	isExplained, triedNetwork bool
}

// variableNotes never has a value. A variable is pasted only if it holds no secret and lends no powers.
func (s *Site) variableNotes(o outcome) (notes []note) {
	names, pastes := map[string][]string{}, map[string][]Flag{} // by advice
	for _, name := range slices.Concat(s.settings(droppedEnv), s.settings(droppedSecret)) {
		flags, advice, matters := s.weighVariable(name, o)
		if !matters || slices.ContainsFunc(s.settings("secret"), func(secret string) bool { return strings.HasPrefix(secret, name+"=") }) {
			continue
		}
		if names[advice] = append(names[advice], report.Escape(name)); s.wasDropped(name) || purposeOf(name) == forProxy {
			pastes[advice] = append(pastes[advice], flags...)
		}
	}
	for _, advice := range slices.Sorted(maps.Keys(names)) {
		text := fmt.Sprintf("%s was not passed; %s", names[advice][0], cmp.Or(advice, "-e "+names[advice][0]+" passes it"))
		if len(names[advice]) > 1 {
			text = fmt.Sprintf("%s were not passed; %s", strings.Join(names[advice], ", "), cmp.Or(advice, "-e NAME passes one"))
		}
		notes = append(notes, note{text, pastes[advice]})
	}
	return notes
}

func (s *Site) weighVariable(name string, o outcome) (paste []Flag, advice string, matters bool) {
	isNamed := o.hasFailed && s.command.expands(name)
	// Under -P a failure is most often the project's own, and the same guess after each would be noise.
	isSuspect := isNamed || o.hasFailed && !o.isExplained && !s.hasProfile(profile.Bundle)
	plain := []Flag{{envFlag, name}}
	switch purposeOf(name) {
	case forProxy:
		matters = s.settings("proxy") == nil && (isSuspect || o.hasFailed && o.triedNetwork)
		if matters && (o.triedNetwork || s.hasHosts()) && s.CanRedirect() && !s.isInSession() {
			paste = []Flag{{proxyFlag, "env"}}
		}
		return paste, "--proxy env has contain reach the granted hosts through the proxy", matters
	case forCertificates:
		if s.settings("secret") != nil {
			return nil, "", false // its certificates are among the relay's
		}
		matters = o.hasFailed && (s.hasHosts() || o.triedNetwork)
		if matters || isNamed {
			paste = []Flag{{ProfileFlag, "environment"}}
		}
		return paste, "-p environment passes the certificates", matters || isSuspect
	case forAgent:
		if name != "SSH_AUTH_SOCK" {
			return nil, "", isSuspect
		}
		usesIt := o.hasFailed && (s.command.mentionsAny("ssh ssh-add scp sftp") || s.command.mentions("git") && s.command.mentionsAny("-S --gpg-sign"))
		if usesIt {
			paste = []Flag{{ProfileFlag, "ssh"}}
		}
		return paste, sshAdvice, usesIt || isSuspect
	case forMake:
		if runsMake := s.command.mentionsAny("make gmake"); runsMake || isNamed {
			return plain, "", true
		}
		return nil, "", isSuspect
	case forDatabase:
		return plain, "", isNamed || o.hasFailed && (!o.isExplained || o.triedNetwork)
	case unknownPurpose:
	}
	return plain, "", isNamed
}

func (s *Site) descriptorNotes(o outcome) (notes []note) {
	for _, fd := range s.settings(closedDescriptor) {
		n := note{text: fmt.Sprintf("descriptor %s was closed; --keep-fd %[1]s passes it", report.Escape(fd))}
		isNamed := slices.ContainsFunc([]string{"<&", ">&", "/dev/fd/", "/proc/self/fd/", "fd=", "fd ", "-u "}, func(before string) bool {
			return s.command.mentions(before+fd) || strings.Contains(strings.Join(s.command, " ")+" ", before+fd+" ")
		})
		if isNamed {
			n.paste = []Flag{{keepFlag, fd}}
		}
		// Scripts choose one of 3 to 9. A higher one has most likely leaked from an editor or a terminal.
		if isNamed || len(fd) == 1 && o.hasFailed && !o.isExplained && !s.hasProfile(profile.Bundle) {
			notes = append(notes, n)
		}
	}
	return notes
}

func unreachedNotes(hosts []esauth.Unreached) (notes []note) {
	for _, host := range hosts {
		notes = append(notes, note{text: report.Escape(host.Target + " is granted, but could not be reached: " + host.Error)})
	}
	return notes
}

func (s *Site) limitNotes(reached string) []note {
	if reached == "" {
		return nil
	}
	effect := map[string]string{policy.MemoryLimit: "so a process was ended", policy.ProcessesLimit: "so new processes or threads were refused or ended"}[reached]
	limit := "an enclosing session's limit on " + reached
	for _, setting := range s.settings("limit") {
		if value, _, _ := strings.Cut(setting, " ("); strings.HasPrefix(value, reached+" ") {
			limit = "the limit --" + value
		}
	}
	return []note{{text: report.Escape(limit + " was reached, " + effect)}}
}

func endedNotes(ended []esauth.Process) []note {
	var names []string
	for _, p := range ended {
		names = append(names, report.Escape(filepath.Base(p.Name)))
	}
	if names == nil {
		return nil
	}
	count := fmt.Sprintf("%d background processes", len(names))
	if len(names) == 1 {
		count = "1 background process"
	}
	slices.Sort(names)
	return []note{{text: fmt.Sprintf("ended %s that outlived the command: %s", count, strings.Join(slices.Compact(names), ", "))}}
}

func isWithheld(s esauth.Setting) bool {
	return s.Kind == droppedEnv || s.Kind == droppedSecret || s.Kind == closedDescriptor
}
