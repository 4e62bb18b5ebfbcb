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

func (s *Set) addVariable(text, profile string) error {
	name, value, hasValue := strings.Cut(text, "=")
	prefix, isPrefix := strings.CutSuffix(name, "*")
	if prefix == "" || strings.ContainsAny(prefix, " \t\r\n*$") || isPrefix && hasValue {
		return fmt.Errorf("env takes NAME, PREFIX* or NAME=VALUE, not %q", text)
	}
	if isPrefix {
		s.passSettings(prefix, profile)
		return nil
	}
	if settings.IsSecret(name, value) {
		s.secrets = append(s.secrets, name)
	}
	if !hasValue {
		if value, isSet := os.LookupEnv(name); isSet {
			s.Env = append(s.Env, Variable{name, value, profile})
		}
		return nil
	}
	values, err := substitute(value, s.host.lookup)
	if len(values) > 0 {
		s.Env = append(s.Env, Variable{name, strings.Join(values, string(filepath.ListSeparator)), profile})
	}
	return err
}

// passSettings passes on the variables with a prefix, but for the secret ones.
func (s *Set) passSettings(prefix, profile string) {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, prefix) {
			if value, ok := settings.Carry(name, value); ok {
				s.Env = append(s.Env, Variable{name, value, profile})
			}
		}
	}
}
