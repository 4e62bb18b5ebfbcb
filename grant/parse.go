package grant

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	maxSpecBytes = 64 << 10
	maxPathBytes = 4095
	maxFacets    = 16384
)

// form is one valid pairing of a kind and a mode.
type form struct {
	kind Kind
	mode Mode
	// operand names the resource in messages. It is "" if the form takes none.
	operand string
}

var forms = []form{
	{FS, ReadOnly, "PATH"},
	{FS, ReadWrite, "PATH"},
	{Exec, Full, ""},
	{Exec, Allowlist, "CMD,CMD"},
	{Exec, ArgvExact, "LINE"},
	{PTY, On, ""},
	{Net, Connect, "HOST[:PORT]"},
	{Net, Listen, "HOST[:PORT]"},
	{Import, Full, ""},
	{Import, Prefix, "NAME"},
	{Eval, On, ""},
	{FFI, On, ""},
}

// spell writes a spec of this form, with the resource if the form takes one.
func (f form) spell(resource string) string {
	spec := string(f.kind) + ":" + string(f.mode)
	if f.operand != "" {
		spec += ":" + resource
	}
	return spec
}

// ParseSpec returns the facets of one spec: one for each command of an
// allowlist, and otherwise exactly one. Any error is a [*SpecError].
func ParseSpec(spec string) ([]Facet, error) {
	facets, err := parseSpec(spec)
	if err != nil {
		return nil, &SpecError{Spec: spec, Reason: err.Error(), cause: err}
	}
	return facets, nil
}

func parseSpec(spec string) ([]Facet, error) {
	if len(spec) > maxSpecBytes {
		return nil, fmt.Errorf("it is %d bytes long; the limit is %d", len(spec), maxSpecBytes)
	}
	if strings.Contains(spec, "\x00") {
		return nil, errors.New("it contains a NUL byte; remove it")
	}
	kind, rest, _ := strings.Cut(spec, ":")
	mode, resource, hasResource := strings.Cut(rest, ":")
	f := Facet{kind: Kind(kind), mode: Mode(mode)}
	i := slices.IndexFunc(forms, func(known form) bool { return known.kind == f.kind && known.mode == f.mode })
	if i < 0 {
		return nil, unknownForm(f.kind, rest)
	}
	switch form := forms[i]; {
	case form.operand == "" && hasResource:
		return nil, fmt.Errorf("nothing may follow the mode; write %s", form.spell(""))
	case form.operand != "" && resource == "":
		return nil, fmt.Errorf("the resource is missing; write %s", form.spell(form.operand))
	}

	var err error
	switch f.mode {
	case Allowlist:
		return parseAllowlist(resource)
	case ReadOnly, ReadWrite:
		f.resource, err = parsePath(resource)
	case ArgvExact:
		f.resource, err = parseArgv(resource)
	case Connect, Listen:
		f.endpoint, err = parseEndpoint(resource)
	case Prefix:
		f.resource, err = resource, checkImportPrefix(resource)
	case Full, On:
	}
	if err != nil {
		return nil, err
	}
	// Quoting can lengthen a command line, and what is written must parse again.
	if size := len(f.String()); size > maxSpecBytes {
		return nil, fmt.Errorf("it is %d bytes long once quoted; the limit is %d", size, maxSpecBytes)
	}
	return []Facet{f}, nil
}

// unknownForm explains a spec whose kind, or whose mode at the start of rest, is not in the grammar.
func unknownForm(kind Kind, rest string) error {
	var kinds, usages, withRest []string
	for _, f := range forms {
		kinds = append(kinds, string(f.kind))
		if f.kind == kind {
			usages = append(usages, f.spell(f.operand))
			withRest = append(withRest, quote(f.spell(rest)))
		}
	}
	usage := strings.Join(usages, " or ")
	mode, _, _ := strings.Cut(rest, ":")
	switch {
	case len(usages) == 0:
		return fmt.Errorf("unknown kind %s; a spec is KIND:MODE[:RESOURCE], and the kinds are %s",
			quote(string(kind)), strings.Join(slices.Compact(kinds), ", "))
	case mode == "off":
		return fmt.Errorf(`there is no "off": what is not granted is denied; `+
			"leave this spec out to deny %s, or write %s to allow it", kind, usage)
	case kind == FS && (strings.HasPrefix(rest, "/") || strings.HasPrefix(rest, "~")):
		return fmt.Errorf("the mode is missing; write %s", strings.Join(withRest, " or "))
	case mode == "":
		return fmt.Errorf("the mode is missing; write %s", usage)
	default:
		return fmt.Errorf("unknown %s mode %s; write %s", kind, quote(mode), usage)
	}
}

func parsePath(text string) (string, error) {
	if len(text) > maxPathBytes {
		return "", fmt.Errorf("the path is %d bytes long; the limit is %d", len(text), maxPathBytes)
	}
	if !path.IsAbs(text) {
		return "", errors.New(`the path is not absolute; write it in full, starting with "/"`)
	}
	for component := range strings.SplitSeq(text, "/") {
		if component == "." || component == ".." {
			return "", fmt.Errorf("the path has a %q component; write the path that it leads to", component)
		}
	}
	return path.Clean(text), nil
}

func parseAllowlist(list string) ([]Facet, error) {
	var facets []Facet
	for command := range strings.SplitSeq(list, ",") {
		if command == "" {
			return nil, errors.New("the allowlist has an empty command; remove the extra comma")
		}
		if strings.Contains(command, ":") {
			return nil, fmt.Errorf(`the command %s contains ":"; separate commands with commas, or use exec:argv-exact`,
				quote(command))
		}
		facets = append(facets, Facet{kind: Exec, mode: Allowlist, resource: command})
	}
	return facets, nil
}

func checkImportPrefix(prefix string) error {
	if strings.Contains(prefix, ":") {
		return errors.New(`the prefix contains ":"; join its components with dots`)
	}
	if slices.Contains(strings.Split(prefix, "."), "") {
		return errors.New("the prefix has an empty component; remove the extra dot")
	}
	return nil
}

// maxQuotedBytes keeps an error about a huge spec short enough to read.
const maxQuotedBytes = 200

// SpecError says why a spec was refused.
type SpecError struct {
	Spec   string // the spec as it was given
	Reason string // the cause and the fix, safe to print

	cause error
}

// Unwrap returns the error that Reason describes, if there is one.
func (e *SpecError) Unwrap() error { return e.cause }

// Error returns one line that is safe to print in a terminal.
func (e *SpecError) Error() string {
	return "invalid grant spec " + quote(e.Spec) + ": " + e.Reason
}

// quote escapes and shortens text from a spec for use in a message.
func quote(text string) string {
	if len(text) > maxQuotedBytes {
		return strconv.Quote(text[:maxQuotedBytes]) + "..."
	}
	return strconv.Quote(text)
}
