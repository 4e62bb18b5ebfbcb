// Package seatbelttest reads the part of Seatbelt's language that the compiler writes, and answers questions by the
// published rules of precedence. It is a model for tests: it shows what a profile says, not what macOS makes of it.
package seatbelttest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/contain/contain/internal/core/resolve"
)

// Query is one check that the kernel would make.
type Query struct {
	Operation string
	Path      string
	// Protocol and Address, as HOST:PORT, describe an IP socket. Local says which end.
	Protocol, Address string
	Local             bool
	// Facts are the other filters that hold, such as "target self".
	Facts []string
}

type filter func(Query) bool

type rule struct {
	allows     bool
	operations []string
	filters    []filter
	message    string
}

type Model struct {
	rules  []rule
	params map[string]string
}

// Load reads a command line of sandbox-exec, and returns the command in it too.
func Load(args []string) (m *Model, command []string, err error) {
	end := slices.Index(args, "--")
	if end < 2 || args[0] != "-p" {
		return nil, nil, errors.New("usage: -p PROFILE [-DKEY=VALUE]... -- COMMAND")
	}
	m = &Model{params: map[string]string{}}
	for _, arg := range args[2:end] {
		definition, isDefinition := strings.CutPrefix(arg, "-D")
		key, value, _ := strings.Cut(definition, "=")
		if _, taken := m.params[key]; taken || !isDefinition {
			return nil, nil, fmt.Errorf("bad option %q", arg)
		}
		m.params[key] = value
	}
	forms, err := parse(args[1])
	if err != nil {
		return nil, nil, err
	}
	if len(forms) == 0 || forms[0].String() != "version 1" {
		return nil, nil, errors.New("no version")
	}
	for _, f := range forms[1:] {
		if err := m.addRule(f); err != nil {
			return nil, nil, err
		}
	}
	return m, args[end+1:], nil
}

func (m *Model) addRule(f form) error {
	if len(f.list) < 2 || f.list[0].atom != "allow" && f.list[0].atom != "deny" {
		return fmt.Errorf("not a rule: %s", f)
	}
	r := rule{allows: f.list[0].atom == "allow"}
	for _, part := range f.list[1:] {
		if part.list == nil {
			r.operations = append(r.operations, part.atom)
			continue
		}
		if message, ok := strings.CutPrefix(part.String(), "with message "); ok {
			r.message = message
			continue
		}
		matches, err := m.filter(part)
		if err != nil {
			return err
		}
		r.filters = append(r.filters, matches)
	}
	m.rules = append(m.rules, r)
	return nil
}

func (m *Model) filter(f form) (filter, error) {
	if len(f.list) < 2 {
		return nil, fmt.Errorf("not a filter: %s", f)
	}
	kind, value := f.list[0].atom, f.list[1].atom
	if name, isParam := strings.CutPrefix(f.list[1].String(), "param "); isParam {
		if value = m.params[name]; value == "" || kind != "literal" && kind != "subpath" {
			return nil, fmt.Errorf("a parameter is unset or misused: %s", f)
		}
	}
	switch kind {
	case "literal":
		return func(q Query) bool { return q.Path == value }, nil
	case "subpath":
		return func(q Query) bool { return q.Path != "" && resolve.Within(q.Path, value) }, nil
	case "regex":
		pattern, err := regexp.Compile(value)
		return func(q Query) bool { return pattern.MatchString(q.Path) }, err
	case "require-all", "require-any", "require-not":
		return m.combination(kind, f.list[1:])
	case "remote", "local":
		return addressFilter(kind == "local", value, f.list[len(f.list)-1].atom)
	case "target", "extension", "vnode-type", "global-name", "socket-domain", "fcntl-command", "ioctl-command",
		"sysctl-name", "sysctl-name-prefix", "sysctl-name-regex", "local-name", "xpc-service-name-prefix",
		"preference-domain", "ipc-posix-name-prefix":
		return func(q Query) bool { return slices.Contains(q.Facts, f.String()) }, nil
	}
	return nil, fmt.Errorf("unknown filter: %s", f)
}

func (m *Model) combination(kind string, parts []form) (filter, error) {
	if kind == "require-not" && len(parts) != 1 {
		return nil, errors.New("require-not takes one filter")
	}
	filters := make([]filter, len(parts))
	for i, part := range parts {
		var err error
		if filters[i], err = m.filter(part); err != nil {
			return nil, err
		}
	}
	return func(q Query) bool {
		some := func(answer bool) bool {
			return slices.ContainsFunc(filters, func(matches filter) bool { return matches(q) == answer })
		}
		return map[string]bool{"require-all": !some(false), "require-any": some(true), "require-not": some(false)}[kind]
	}, nil
}

func addressFilter(local bool, protocol, address string) (filter, error) {
	host, port, _ := strings.Cut(address, ":")
	if host != "*" && host != "localhost" || port == "" || port == "0" {
		return nil, fmt.Errorf("bad address %q", address)
	}
	return func(q Query) bool {
		i := strings.LastIndexByte(q.Address, ':')
		if i < 0 || protocol != "ip" && protocol != q.Protocol {
			return false
		}
		if local != q.Local {
			return local // every outgoing socket has a local end
		}
		isLoopback := slices.Contains([]string{"localhost", "127.0.0.1", "[::1]"}, q.Address[:i])
		return (host == "*" || isLoopback) && (port == "*" || port == q.Address[i+1:])
	}, nil
}

// Allows answers a query. A named operation outranks a starred one, and that the
// default; then a filtered rule outranks an unfiltered one; then the last wins.
func (m *Model) Allows(q Query) bool { return m.ruleFor(q).allows }

// Message returns what the rule that answers a query adds to the log.
func (m *Model) Message(q Query) string { return m.ruleFor(q).message }

func (m *Model) ruleFor(q Query) (chosen rule) {
	best := -1
	for _, r := range m.rules {
		if r.filters != nil && !slices.ContainsFunc(r.filters, func(matches filter) bool { return matches(q) }) {
			continue
		}
		for _, operation := range r.operations {
			rank := min(len(r.filters), 1)
			switch prefix, starred := strings.CutSuffix(operation, "*"); {
			case operation == q.Operation:
				rank += 4
			case starred && strings.HasPrefix(q.Operation, prefix):
				rank += 2
			case operation != "default":
				continue
			}
			if rank >= best {
				best, chosen = rank, r
			}
		}
	}
	return chosen
}
