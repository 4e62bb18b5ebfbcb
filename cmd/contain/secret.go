package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/launcher"
)

// addSecretSources applies --secret-from, to a profile's secrets too.
func (s *scope) addSecretSources(here string) (err error) {
	lists := [][]launcher.Secret{s.cmd.Secrets}
	for _, p := range s.cmd.SettingProfiles {
		lists = append(lists, p.Secrets)
	}
	for _, text := range s.secretSources {
		name, source, _ := strings.Cut(text, "=")
		var file, command string
		switch kind, rest, _ := strings.Cut(source, ":"); {
		case kind == "file" && rest != "":
			if file, err = profile.Absolute(rest, here); err != nil {
				return fmt.Errorf("cannot use the secret %s: %w", name, err)
			}
		case kind == "command" && rest != "":
			command = rest
		default:
			return errors.New("--secret-from takes VAR=file:PATH or VAR=command:LINE")
		}
		isKnown := false
		for _, secrets := range lists {
			for i := range secrets {
				if secrets[i].Name == name {
					secrets[i].File, secrets[i].Command, isKnown = file, command, true
				}
			}
		}
		if !isKnown {
			return fmt.Errorf("--secret-from does not say where %s may be sent; add --secret %[1]s=HOST", name)
		}
	}
	return nil
}
