package profile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/contain/contain/internal/convenience/settings"
)

func (s *Set) addVariable(text string) error {
	name, value, hasValue := strings.Cut(text, "=")
	prefix, isPrefix := strings.CutSuffix(name, "*")
	if prefix == "" || strings.ContainsAny(prefix, " \t\r\n*$") || isPrefix && hasValue {
		return fmt.Errorf("env takes NAME, PREFIX* or NAME=VALUE, not %q", text)
	}
	if isPrefix {
		s.passSettings(prefix)
		return nil
	}
	if !hasValue {
		if value, isSet := os.LookupEnv(name); isSet {
			s.Env = append(s.Env, name+"="+value)
		}
		return nil
	}
	values, err := substitute(value, s.host.lookup)
	if len(values) > 0 {
		s.Env = append(s.Env, name+"="+strings.Join(values, string(filepath.ListSeparator)))
	}
	return err
}

// passSettings passes on the variables with a prefix, but for the secret ones.
func (s *Set) passSettings(prefix string) {
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, prefix) {
			if value, ok := settings.Carry(name, value); ok {
				s.Env = append(s.Env, name+"="+value)
			}
		}
	}
}
