package profile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/contain/contain/internal/core/policy"
	"github.com/contain/contain/internal/front/report"
	"github.com/contain/contain/internal/room/guard"
	"github.com/contain/contain/internal/room/limits"
)

// FormatVersion is the only version of the format so far.
const FormatVersion = 1

// These bound a profile. The longest string is a variable's value, which the kernel bounds likewise.
const (
	maxEntries    = 1 << 15 // of all the lists in a run
	maxStringSize = 128 << 10
)

var errTooManyEntries = fmt.Errorf("the profiles of a run may have %d entries", maxEntries)

// Error is a fault at a line of a profile.
type Error struct {
	File string
	Line int
	Err  error
}

// Error leaves out the middle of a long message, which is where it quotes the profile.
func (e *Error) Error() string {
	const kept = 400 // bytes at each end
	message := e.Err.Error()
	if len(message) > 2*kept {
		message = strings.ToValidUTF8(message[:kept]+" ... "+message[len(message)-kept:], "")
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, message)
}

func (e *Error) Unwrap() error { return e.Err }

// item is a string in a profile, and where it stands.
type item struct {
	text string
	file string
	line int
}

// fault adds the item's file and line to an error. It returns nil for nil.
func (i item) fault(err error) error {
	if err == nil {
		return nil
	}
	return &Error{File: i.file, Line: i.line, Err: err}
}

func (i item) faultf(format string, args ...any) error { return i.fault(fmt.Errorf(format, args...)) }

// document is a profile as it is written, with nothing looked up.
type document struct {
	description string
	hardlinks   policy.Hardlinks
	// These two have the values that need no lookup. The lists below are added to them when the profile is loaded.
	ownSettings Settings
	ownGuards   guard.Lists

	include, grants, optional, create, settings, symlinks, env []item
	hold, mask, hide, protect, unguard                         []item
	private, seeds, probes, domains, secrets, preferences      []item
	entries                                                    int // in all its lists

	// keyEnds has the offset of the end of each key that has been read, so that an entry can be added to its list.
	keyEnds map[string]int
}

// field is a key, and a pointer to where its value goes. The pointer's type says how the value is read.
type field struct {
	key   string
	value any
}

func (d *document) fields() []field {
	s, g := &d.ownSettings, &d.ownGuards
	return []field{
		{"version", nil}, {"description", &d.description}, {"include", &d.include},
		{"grants", &d.grants}, {"optional", &d.optional}, {"create", &d.create}, {"settings", &d.settings},
		{"symlinks", &d.symlinks}, {"env", &d.env}, {"hardlinks", &d.hardlinks},
		{"hold", &d.hold}, {"mask", &d.mask}, {"hide", &d.hide}, {"protect", &d.protect}, {"unguard", &d.unguard},
		{"hide-dotenv", &g.HideDotenv}, {"protect-git", &g.ProtectGit},
		{"private", &d.private}, {"loopback", &s.Loopback}, {"seeds", &d.seeds}, {"probes", &d.probes},
		{"live", &s.Live}, {"journal", &s.Journal},
		{"domains", &d.domains}, {"secrets", &d.secrets}, {"proxy", &s.Proxy}, {"preferences", &d.preferences},
		{limits.MemoryLimit, &s.Limits}, {limits.ProcessesLimit, &s.Limits}, {limits.CPUsLimit, &s.Limits},
	}
}

// reader walks TOML's syntax tree, since decoding into a struct would lose each value's line and ignore a key's case.
type reader struct {
	unstable.Parser
	file         string
	offset, line int // how far lines have been counted
	document     document
}

func parse(file string, data []byte) (*document, error) {
	r := &reader{file: file, line: 1, document: document{keyEnds: map[string]int{}}}
	r.Reset(bytes.TrimPrefix(data, []byte("\ufeff")))
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		return nil, r.at(0, "").faultf("the file is UTF-16; save it as UTF-8")
	}
	var first error
	for r.NextExpression() {
		// Only the first fault is reported, unless the version is wrong: another version may have other keys.
		if node := r.Expression(); first == nil || r.isFirstVersion(node) {
			first = cmp.Or(r.readExpression(node), first)
		}
	}
	syntax, isSyntax := errors.AsType[*unstable.ParserError](r.Error())
	switch {
	case first != nil:
		return nil, first
	case isSyntax:
		return nil, r.describe(syntax)
	case r.Error() != nil:
		return nil, r.at(r.offset, "").fault(r.Error())
	case !r.hasKey("version"):
		return nil, r.at(0, "").faultf("the version is missing; start the file with version = %d", FormatVersion)
	}
	return &r.document, nil
}

func (r *reader) describe(syntax *unstable.ParserError) error {
	// The highlight is a slice of the input, so its capacity tells where it starts.
	place := r.at(cap(r.Data())-cap(syntax.Highlight), "")
	// The parser names only the first byte of a character, such as a no-break space.
	if character, size := utf8.DecodeRune(r.Data()[r.offset:]); size > 1 && strings.Contains(syntax.Message, "U+00") {
		return place.faultf("not valid TOML: unexpected character %#U", character)
	}
	return place.faultf("not valid TOML: %s", syntax.Message)
}

func (r *reader) at(offset int, text string) item {
	offset = min(max(offset, 0), len(r.Data()))
	if offset < r.offset {
		r.offset, r.line = 0, 1
	}
	r.line += bytes.Count(r.Data()[r.offset:offset], []byte("\n"))
	r.offset = offset
	return item{text: text, file: r.file, line: r.line}
}

func (r *reader) hasKey(key string) bool { return r.document.keyEnds[key] > 0 }

func (r *reader) isFirstVersion(node *unstable.Node) bool {
	key := node.Key()
	isPlainKey := node.Kind == unstable.KeyValue && key.Next() && key.IsLast()
	return isPlainKey && string(key.Node().Data) == "version" && !r.hasKey("version")
}

// readKey returns a key, shortened if it is very long, and the offset of its end.
func (r *reader) readKey(node *unstable.Node) (key item, end int) {
	const longest = 80
	var name []byte
	for each := node.Key(); len(name) <= longest && each.Next(); {
		part := each.Node()
		name, end = append(append(name, '.'), part.Data...), int(part.Raw.Offset+part.Raw.Length)
	}
	if name = name[1:]; len(name) >= longest {
		name = append(bytes.ToValidUTF8(name[:longest], nil), "..."...)
	}
	return r.at(end, string(name)), end
}

func (r *reader) readExpression(node *unstable.Node) error {
	key, end := r.readKey(node)
	switch {
	case node.Kind != unstable.KeyValue:
		return key.faultf("a profile has no tables; remove the line that starts table %q", key.text)
	case r.hasKey(key.text):
		return key.faultf("%s is given twice", key.text)
	}
	var keys []string
	for _, f := range r.document.fields() {
		if f.key == key.text {
			r.document.keyEnds[key.text] = end
			return r.readValue(key, node.Value(), f.value)
		}
		keys = append(keys, f.key)
	}
	if near := report.Closest(strings.ToLower(key.text), keys); near != "" {
		return key.faultf("unknown key %q; did you mean %s?", key.text, near)
	}
	return key.faultf("unknown key %q; the keys are %s", key.text, strings.Join(keys, ", "))
}

func (r *reader) readValue(key item, value *unstable.Node, to any) (err error) {
	if len(value.Data) > maxStringSize {
		return key.faultf("the value of %s is longer than 128 KiB", key.text)
	}
	text, notString := string(value.Data), value.Kind != unstable.String
	switch to := to.(type) {
	case nil:
		return checkVersion(key, value)
	case *[]item:
		*to, err = r.readList(key, value)
		return err
	case *bool:
		if value.Kind != unstable.Bool {
			return key.faultf("%s must be true or false, without quotes", key.text)
		}
		*to, notString = text == "true", false
	case *limits.Limits:
		err, notString = readLimit(to, key.text, strings.ReplaceAll(text, "_", "")), false
	case *string:
		*to = text
	case *policy.Hardlinks:
		*to, err = policy.ParseHardlinks(text)
	}
	if notString {
		return key.faultf("%s must be a quoted string", key.text)
	}
	return key.fault(err)
}

func readLimit(into *limits.Limits, name, text string) (err error) {
	var limit limits.Limits
	switch name {
	case limits.MemoryLimit:
		if limit.Memory, err = limits.ParseSize(text); err != nil {
			return err
		}
	case limits.ProcessesLimit:
		limit.Processes, _ = strconv.Atoi(text)
	default:
		limit.CPUs, _ = strconv.ParseFloat(text, 64)
	}
	if limit == (limits.Limits{}) {
		return fmt.Errorf("%s must be a positive number, and a whole one for processes", name)
	}
	*into = into.Or(limit)
	return limit.Check()
}

func (r *reader) readList(key item, value *unstable.Node) (list []item, err error) {
	wrongType := key.faultf(`%s must be a list of quoted strings, as in %[1]s = ["a", "b"]`, key.text)
	if value.Kind != unstable.Array {
		return nil, wrongType
	}
	for each := value.Children(); each.Next(); {
		node := each.Node()
		if node.Kind != unstable.String {
			return nil, wrongType
		}
		entry := r.at(int(node.Raw.Offset), string(node.Data))
		if entry.text == "" || strings.ContainsRune(entry.text, 0) {
			return nil, entry.faultf("an entry of %s is empty or holds a NUL byte", key.text)
		}
		if len(entry.text) > maxStringSize {
			return nil, entry.faultf("an entry of %s is longer than 128 KiB", key.text)
		}
		if r.document.entries++; r.document.entries > maxEntries {
			return nil, entry.fault(errTooManyEntries)
		}
		list = append(list, entry)
	}
	return list, nil
}

func checkVersion(key item, value *unstable.Node) error {
	version, err := strconv.ParseInt(string(value.Data), 0, 64)
	switch {
	case value.Kind != unstable.Integer || err != nil || version < 1:
		return key.faultf("the version must be a whole number from 1, without quotes")
	case version > FormatVersion:
		return key.faultf("this is a version %d profile, and this contain reads version %d; upgrade contain",
			version, FormatVersion)
	}
	return nil
}
