package profile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/contain/contain/internal/lib/settings"
)

// Variable is one that a profile passes or sets.
type Variable struct{ Name, Value, Profile string }

func (v Variable) String() string { return v.Name + "=" + v.Value }

func (b *builder) addVariable(entry item) error {
	add := func(name, value string) { b.Env = append(b.Env, Variable{name, value, b.own.Name}) }
	name, value, hasValue := strings.Cut(entry.text, "=")
	prefix, isPrefix := strings.CutSuffix(name, "*")
	if prefix == "" || strings.ContainsAny(prefix, " \t\r\n*$") || isPrefix && hasValue {
		return fmt.Errorf("env takes NAME, PREFIX* or NAME=VALUE, not %q", entry.text)
	}
	if isPrefix {
		for _, variable := range os.Environ() {
			name, value, _ := strings.Cut(variable, "=")
			if !strings.HasPrefix(name, prefix) {
				continue
			}
			if value, ok := settings.Carry(name, value); ok { // a prefix passes no secret
				add(name, value)
			}
		}
		return nil
	}
	if settings.IsSecret(name, value) {
		b.secrets = append(b.secrets, name)
	}
	if !hasValue {
		if value, isSet := os.LookupEnv(name); isSet {
			add(name, value)
		}
		return nil
	}
	values, err := substitute(value, b.host.lookup)
	if len(values) > 0 {
		add(name, strings.Join(values, string(filepath.ListSeparator)))
	}
	return err
}
