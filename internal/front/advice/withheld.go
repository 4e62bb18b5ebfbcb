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
	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/lib/environ"
	"github.com/contain/contain/internal/lib/settings"
	"github.com/contain/contain/internal/room/limits"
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
	case isAmong(name, "SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS "+
		"GIT_SSL_CAINFO PIP_CERT AWS_CA_BUNDLE CARGO_HTTP_CAINFO"):
		return forCertificates
	case isAmong(name, "SSH_AUTH_SOCK GPG_AGENT_INFO DOCKER_HOST"):
		return forAgent
	case isAmong(name, "MAKEFLAGS GNUMAKEFLAGS"):
		return forMake
	case isURL && slices.ContainsFunc(strings.Split(name, "_"), isOfDatabase),
		isAmong(name, "PGHOST PGPORT PGDATABASE PGUSER PGPASSWORD MYSQL_HOST"):
		return forDatabase
	}
	return unknownPurpose
}

// Withheld returns settings that name the closed descriptors, and the variables that the command lacks and may use.
func Withheld(argv, env []string, closed []int) (withheld []esauth.Setting) {
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		isWanted := value != "" && (purposeOf(name) != unknownPurpose || command(argv).expands(name))
		if _, isPassed := environ.List(env).Lookup(name); isPassed || !isWanted {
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
	if len(name) <= 1 || isAmong(name, "PWD OLDPWD SHLVL TMPDIR TMUX_TMPDIR TMPPREFIX CONTAIN_GRANT") {
		return false
	}
	isDistinctive := len(name) > 3 && name == strings.ToUpper(name)
	return c.mentions("$"+name) || c.mentions("${"+name) || isDistinctive && c.mentions(name)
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
		if _, isSecret := environ.List(s.settings("secret")).Lookup(name); isSecret || !matters {
			continue
		}
		names[advice] = append(names[advice], report.Escape(name))
		if s.wasDropped(name) || purposeOf(name) == forProxy {
			pastes[advice] = append(pastes[advice], flags...)
		}
	}
	for _, advice := range slices.Sorted(maps.Keys(names)) {
		list := strings.Join(slices.Sorted(slices.Values(names[advice])), ", ")
		text := list + " was not passed; " + cmp.Or(advice, "-e "+list+" passes it")
		if len(names[advice]) > 1 {
			text = list + " were not passed; " + cmp.Or(advice, "-e NAME passes one")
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
		signsCommit := s.command.mentions("git") && s.command.mentionsAny("-S --gpg-sign")
		usesIt := o.hasFailed && (signsCommit || s.command.mentionsAny("ssh ssh-add scp sftp"))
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
		prefixes := []string{"<&", ">&", "/dev/fd/", "/proc/self/fd/", "fd=", "fd ", "-u "}
		isNamed := slices.ContainsFunc(prefixes, func(before string) bool {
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
		text := host.Target + " is granted, but could not be reached: " + host.Error
		notes = append(notes, note{text: report.Escape(text)})
	}
	return notes
}

func (s *Site) limitNotes(reached string) []note {
	if reached == "" {
		return nil
	}
	effect := map[string]string{
		limits.MemoryLimit:    "so a process was ended",
		limits.ProcessesLimit: "so new processes or threads were refused or ended",
	}[reached]
	limit := "an enclosing session's limit on " + reached
	for _, setting := range s.settings("limit") {
		// A limit's record starts with its flag's name and value. Any further words are only for people to read.
		if words := strings.Fields(setting); len(words) >= 2 && words[0] == reached {
			limit = "the limit --" + reached + " " + words[1]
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
	list := strings.Join(slices.Compact(names), ", ")
	return []note{{text: "ended " + count + " that outlived the command: " + list}}
}

func isWithheld(s esauth.Setting) bool {
	return s.Kind == droppedEnv || s.Kind == droppedSecret || s.Kind == closedDescriptor
}
