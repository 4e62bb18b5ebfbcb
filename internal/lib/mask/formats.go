package mask

import (
	"encoding/json"
	"path"
	"strconv"
	"strings"

	"github.com/contain/contain/internal/lib/gitdata"
	"github.com/contain/contain/internal/lib/settings"
)

// Format says how a file is read. Its values are stored, so they must not change.
type Format string

// GitConfig is the format of git's settings, which a file's name does not reveal.
const GitConfig Format = "git"

const (
	dotenv   Format = "env"
	shell    Format = "sh"
	tool     Format = "tool"
	netrc    Format = "netrc"
	jsonData Format = "json"
	lineData Format = "data"
	keys     Format = "key"
)

// formatNames is searched in order.
var formatNames = []struct {
	format   Format
	patterns string
}{
	{GitConfig, ".gitconfig .gitmodules config.worktree"},
	{shell, ".envrc .envrc.* *.sh"},
	{netrc, ".netrc _netrc"},
	{tool, "*npmrc .yarnrc .yarnrc.yml .pypirc pip.conf pip.ini .git-credentials gradle.properties"},
	{jsonData, "*.json *.tfstate*"},
	{lineData, "*.yaml *.yml *.toml *.ini *.properties *.tfvars"},
	{keys, "*.pem *.key *.crt *.csr *.pub id_rsa* id_dsa* id_ecdsa* id_ed25519*"},
}

// FormatOf chooses a format by a file's name. An unknown file is read as dotenv, and so is masked whole if it is not.
func FormatOf(name string) Format {
	matches := func(name, pattern string) bool {
		isMatch, _ := path.Match(pattern, name) // the patterns are valid
		return isMatch
	}
	for _, row := range formatNames {
		if hasAny(row.patterns, strings.TrimSuffix(strings.ToLower(path.Base(name)), "~"), matches) {
			return row.format
		}
	}
	return dotenv
}

// scan returns the values of a text in order, and whether it has understood all of the text.
func (f Format) scan(text string) (values []field, isFollowed bool) {
	start := len(text) - len(strings.TrimPrefix(text, "\ufeff"))
	if strings.TrimSpace(text[start:]) == "" {
		return nil, true
	} else if strings.Contains(text, "\x00") || strings.Count(text, "\r") > 2*strings.Count(text, "\n") {
		return nil, false
	}
	switch f {
	case GitConfig:
		return scanGit(text, start)
	case shell:
		return scanShell(text, start), true
	case netrc:
		return scanNetrc(text), true
	case tool, lineData:
		return scanLines(text, start, f == lineData)
	case jsonData:
		return scanJSON(text, start)
	case keys:
		return nil, isPublicKey(text[start:])
	}
	return scanDotenv(text, start)
}

// newField takes the range of a value with any quotes.
func newField(text, key string, start, end int, r rule) field {
	v := field{key: key, outer: span{start, end}, inner: span{start, end}, rule: r}
	if end-start >= 2 && strings.IndexByte("\"'`", text[start]) >= 0 && text[end-1] == text[start] {
		v.inner = span{start + 1, end - 1}
	}
	return v
}

func isComment(line string) bool { return hasAny("# ; //", strings.TrimSpace(line), strings.HasPrefix) }

func variableRule(name string) rule {
	if hasAny(publicNames, name, strings.HasPrefix) && !hasAny("SECRET PASSW PRIVATE", name, strings.Contains) {
		return lenient
	}
	return strict
}

// scanDotenv takes a stray line for a secret, since the libraries skip it and read the rest. It does not follow a text
// in which a stray line may open a quotation, or which has fewer settings than stray lines.
func scanDotenv(text string, at int) (values []field, isFollowed bool) {
	isFollowed = strings.Count(text, "\r") == strings.Count(text, "\r\n")
	strays := 0
	for at < len(text) {
		line := upTo(text[at:], "\n")
		bare := strings.TrimLeft(line, " \t\r#")
		from, source := at+len(line)-len(bare), text
		if isComment(line) {
			source = text[:at+len(strings.TrimSuffix(line, "\r"))]
		}
		name, start, end := settings.EnvAssignment(source[min(from, len(source)):])
		// A line of base64 with its padding would pass for a name with no value.
		isPadded := strings.TrimRight(bare, "=\"'\r") == name && (strings.Contains(bare, "==") ||
			!strings.Contains(name, "_") && (strays > 0 || isRandom(name) || strings.TrimSpace(text) == name+"="))
		if name != "" && !isPadded {
			v := newField(text, name, from+start, from+end, variableRule(name))
			v.isComment = isComment(line)
			values, at = append(values, v), from+end
		} else if bare != "" && !strings.HasPrefix(strings.TrimSpace(line), "#") {
			s := span{from, at + len(strings.TrimSuffix(line, "\r"))}
			values, strays = append(values, field{key: otherText, outer: s, inner: s, rule: always}), strays+1
			isFollowed = isFollowed && !strings.ContainsAny(line, "\"'`\\")
		}
		at += len(upTo(text[at:], "\n")) + 1
	}
	return values, isFollowed && 2*strays <= len(values)
}

const (
	shellQuoted = `\$?'[^']*'|"(?:[^"\\]|\\(?s:.))*"`
	shellBare   = `[^\s"'\\;&|()<>]|\\(?s:.)`
)

var (
	shellAssignment = settings.Pattern(`(?:^|[\s;&|(#])([A-Za-z_]\w*)=((?:` + shellQuoted + `)(?:` + shellQuoted + `|` +
		shellBare + `)*|(?:` + shellBare + `|"[^\s"]*"|'[^\s']*')+)|\$\{(\w+):?[-=]([^\s}$"'` + "`" + `]+)\}`)
	shellLiteral = settings.Pattern(`^(?:\$?'[^']*'|"(?:[^"\\$` + "`" + `]|\\(?s:.))*"|[^"'\\$` + "`" + `]|\\(?s:.))*$`)
)

func scanShell(text string, at int) (values []field) {
	for {
		m := shellAssignment().FindStringSubmatchIndex(text[at:])
		if m == nil {
			return values
		} else if m[2] < 0 {
			m = m[4:] // the default in ${NAME:-value}
		}
		name, start, end := text[at+m[2]:at+m[3]], at+m[4], at+m[5]
		inComment := isComment(text[strings.LastIndexByte(text[:start], '\n')+1 : start])
		if inComment {
			end = start + len(upTo(text[start:end], "\r\n"))
		}
		v := newField(text, name, start, end, variableRule(name))
		isComputed := !shellLiteral().MatchString(text[start:end])
		if isComputed && strings.Contains(text[start:end], ":-") {
			at = start // a default inside it is a literal value
			continue
		} else if isComputed {
			v.rule = min(v.rule, wary)
		}
		v.isComment = inComment
		values, at = append(values, v), end
	}
}

var netrcEntry = settings.Pattern(`\bmachine[ \t]+(\S+)|\b(?:(?:password|account)\s+)+("(?:[^"\\\n]|\\.)*"|\S+)`)

func scanNetrc(text string) (values []field) {
	machine := "default"
	for _, m := range netrcEntry().FindAllStringSubmatchIndex(text, -1) {
		if m[2] >= 0 {
			machine = text[m[2]:m[3]]
		} else {
			values = append(values, newField(text, machine+".password", m[4], m[5], always))
		}
	}
	return values
}

func scanGit(text string, start int) (values []field, isFollowed bool) {
	statements, err := gitdata.ParseStatements(text)
	if err != nil {
		return scanLines(text, start, false)
	}
	for _, s := range statements {
		_, raw, hasValue := strings.Cut(text[s.Start:s.End], "=")
		if s.Name == "" || !hasValue {
			continue
		}
		v := newField(text, s.Key(), s.End-len(strings.TrimLeft(raw, " \t")), s.End, lenient)
		isNamed := namesCredential(s.Name) && s.Section != "alias" && settings.IsSecret("secret", s.Value)
		// Where escapes or quotes are in the way, a part of the value cannot be replaced on its own.
		isEscaped := v.inner.of(text) != s.Value
		if isEscaped {
			v.inner = v.outer
		}
		if isNamed || isEscaped && lenient.find(v.key, s.Value) != nil {
			v.rule = always
		}
		values = append(values, v)
	}
	return values, true
}

func scanJSON(text string, start int) (values []field, isFollowed bool) {
	if !json.Valid([]byte(text[start:])) { // this also bounds the depth
		return nil, false
	}
	decoder := json.NewDecoder(strings.NewReader(text[start:]))
	decoder.UseNumber()
	var walk func(key string)
	walk = func(key string) {
		from := start + int(decoder.InputOffset())
		token, _ := decoder.Token()
		switch token.(type) {
		case string:
			from += strings.IndexByte(text[from:], '"')
			values = append(values, newField(text, key, from, start+int(decoder.InputOffset()), strict))
		case json.Delim:
			for i := 0; decoder.More(); i++ {
				name := strconv.Itoa(i)
				if token == json.Delim('{') {
					member, _ := decoder.Token()
					name, _ = member.(string)
				}
				walk(joinKey(key, name))
			}
			_, _ = decoder.Token()
		}
	}
	walk("")
	return values, true
}

func joinKey(parent, name string) string { return strings.Trim(parent+"."+name, ".") }

var (
	// settingLine matches an indent, a comment sign, a list's dash, a name with its separator, and a value.
	settingLine = settings.Pattern(`^\s*([#;]+\s*)?((?:-\s+)*)` +
		`(?:("[^"]*"|'[^']*'|[\w@/$][^\s=]*?)(\s*=\s*|:\s+|:$))?(.*)$`)
	// looseLine matches the other separators of .yarnrc and of Java's properties.
	looseLine   = settings.Pattern(`^("[^"]*"|[\w.-]+)(?:\s+|:)([^/].*)$`)
	sectionLine = settings.Pattern(`^\[+([^\[\],=]+)\]+\s*(?:[#;].*)?$`)
	quotedValue = settings.Pattern(`^("(?:[^"\\]|\\.)*"|'(?:[^']|'')*'),?\s*(?:(?:#|;|//).*)?$`)
	plainList   = settings.Pattern(`^\[[\w\s"',./-]*\],?$`)
)

// scanLines reads the formats that have a setting on each line: INI, properties, and the plain forms of YAML and TOML.
func scanLines(text string, at int, isStrict bool) (values []field, isFollowed bool) {
	type level struct {
		indent int
		key    string
		// isText is set if the lines beneath continue a value.
		isText bool
	}
	levels, isFollowed := []level{{indent: -1}}, true
	for raw := range strings.Lines(text[at:]) {
		line := strings.TrimRight(raw, " \t\r\n")
		end := at + len(line)
		at += len(raw)
		m := settingLine().FindStringSubmatch(line)
		inComment, dashes, name, value := m[1] != "", m[2], m[3], m[5]
		bare := strings.TrimSpace(line)
		if loose := looseLine().FindStringSubmatch(value); name == "" && dashes == "" && !isStrict && loose != nil &&
			(!inComment || !strings.Contains(loose[2], " ")) {
			name, value = loose[1], loose[2]
		}
		if bare == "" || strings.Contains(name, "://") && !isStrict {
			continue
		}
		indent := len(line) - len(bare) + min(len(dashes), 1)
		for !inComment && levels[len(levels)-1].indent >= indent {
			levels = levels[:len(levels)-1]
		}
		parent := levels[len(levels)-1]
		if parent.isText && indent > parent.indent && (isStrict || isToolSecret(parent.key, bare)) {
			values = append(values, newField(text, parent.key, end-len(bare), end, always))
			continue
		} else if section := sectionLine().FindStringSubmatch(bare); section != nil && indent == 0 {
			levels = []level{{indent: -1, key: section[1]}}
			continue
		} else if inComment && name == "" && dashes == "" {
			continue
		}
		key, start := joinKey(parent.key, strings.Trim(name, `"'`)), end-len(value)
		if inComment && parent.isText {
			key = joinKey(levels[len(levels)-2].key, strings.Trim(name, `"'`))
		}
		uncommented, _, _ := strings.Cut(" "+value, " #")
		uncommented = strings.TrimSpace(uncommented)
		isOpening := len(uncommented) <= 3 && strings.Trim(uncommented, "[]{},|>+-") == ""
		if name != "" && !inComment {
			isText := !isOpening || strings.ContainsAny(uncommented, "|>")
			levels = append(levels, level{len(line) - len(bare) + len(dashes), key, isText})
		}
		isSecret := isStrict && isSuspect(key, uncommented) || isToolSecret(key, strings.Trim(uncommented, `"'`))
		isHashed := isSecret && strings.HasPrefix(value, "#") && !strings.Contains(m[4], ":")
		quoted := quotedValue().FindStringSubmatch(value)
		switch {
		case isOpening && !isHashed, name == "" && !isStrict && !isSecret:
			continue
		case quoted != nil:
			end = start + len(quoted[1])
		case inComment:
		case (isStrict || isSecret) && (hasAny(`" ' <<`, value, strings.HasPrefix) || strings.HasSuffix(value, `\`)),
			isStrict && name == "" && dashes == "":
			isFollowed = false
		case !isSecret && plainList().MatchString(uncommented) && !isRandom(uncommented):
			continue
		case !isSecret || isReference(uncommented): // in some of these formats, # may be a part of a password
			end = start + len(uncommented)
		}
		v := newField(text, key, start, end, lenient)
		if v.isComment = inComment; isStrict {
			v.rule = strict
		} else if isToolSecret(key, v.inner.of(text)) {
			v.rule = always
		}
		values = append(values, v)
	}
	return values, isFollowed
}

// isToolSecret goes by the last part of a key, since the rest names a registry or a section.
func isToolSecret(key, value string) bool {
	name := key[strings.LastIndexAny(key, ".:/")+1:]
	isAboutLogin := hasAny("username type file path helper provider", strings.ToLower(name), strings.HasSuffix)
	return !isAboutLogin && !isReference(value) && settings.IsSecret(name, value)
}

// isPublicKey reports whether a text has only certificates, requests for them and public keys.
func isPublicKey(text string) bool {
	isInside := false
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if m := armour().FindStringSubmatch(line); m != nil {
			if isInside = m[1] == "BEGIN"; !hasAny("CERTIFICATE PUBLIC CRL PARAMETERS", m[2], strings.Contains) {
				return false
			}
			continue
		}
		isBody := isInside && strings.Trim(line, alphanumerics+"+/=") == ""
		isSSH := hasAny("ssh- ecdsa-sha2- sk-ssh-", line, strings.HasPrefix) && strings.Contains(line, " AAAA")
		if line != "" && !isBody && !isSSH && (line[0] != '#' || wary.find("", line) != nil) {
			return false
		}
	}
	return true
}
