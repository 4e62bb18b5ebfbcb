package settings

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const maxEnvFile = 1 << 20

// The libraries for this format expand a dollar sign or drop a backslash, and so change a password without a word.
var (
	envFiller = Pattern(`^(?:\s+|#.*)*`)
	envEntry  = envPattern("")
	// The dotenv libraries also take backticks for quotes.
	dotenvEntry = envPattern("`[^`]*`|")
	envEscapes  = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, `\n`, "\n")
)

func envPattern(otherQuotes string) func() *regexp.Regexp {
	return Pattern(`^(?:export[ \t]+)?(?P<name>[A-Za-z_][\w.-]*)[ \t]*=` +
		`(?:[ \t]*(?P<value>` + otherQuotes + `"(?:[^"\\]|\\(?s:.))*"|'[^']*'|[^\s"'#].*?)|(?P<hashed>#.*?))??` +
		`(?:[ \t]+(?:#.*)?)?(?:\r?\n|$)`)
}

// EnvAssignment reads the NAME=VALUE that a text starts with. The value, with any quotes, is text[start:end]. The name
// is "" if there is no assignment.
func EnvAssignment(text string) (name string, start, end int) {
	at := dotenvEntry().FindStringSubmatchIndex(text)
	if at == nil {
		return "", 0, 0
	}
	empty := strings.IndexByte(text, '=') + 1
	return text[at[2]:at[3]], max(at[4], at[6], empty), max(at[5], at[7], empty)
}

// ReadEnvFile returns the NAME=VALUE of a file in the form of .env, which may be a pipe. No error quotes its contents.
func ReadEnvFile(name string) (env []string, err error) {
	file, err := os.Open(name)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathError.Err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxEnvFile+1))
	text := strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxEnvFile:
		return nil, errors.New("it is larger than 1 MiB")
	case strings.Contains(text, "\x00"):
		return nil, errors.New("it has a NUL byte; if it is UTF-16, save it as UTF-8")
	case !utf8.ValidString(text):
		return nil, errors.New("it is not UTF-8")
	case strings.Contains(text, "\r"):
		return nil, errors.New("a line ends in a carriage return alone; save it with Unix or Windows line endings")
	}
	return parseEnv(text)
}

func parseEnv(text string) (env []string, err error) {
	values := map[string]string{}
	for rest := text; ; {
		if rest = rest[len(envFiller().FindString(rest)):]; rest == "" {
			break
		}
		entry := envEntry().FindStringSubmatch(rest)
		if entry == nil {
			line := 1 + strings.Count(strings.TrimSuffix(text, rest), "\n")
			return nil, fmt.Errorf("line %d is not NAME=VALUE, or leaves a quote open", line)
		}
		name, value, hashed := entry[1], entry[2], entry[3]
		values[name] = unquoteEnv(value) + hashed
		rest = rest[len(entry[0]):]
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, name+"="+values[name])
	}
	return env, nil
}

func unquoteEnv(value string) string {
	switch {
	case strings.HasPrefix(value, `'`):
		return value[1 : len(value)-1]
	case strings.HasPrefix(value, `"`):
		return envEscapes.Replace(value[1 : len(value)-1])
	}
	return value
}
