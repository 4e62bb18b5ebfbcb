package manual

import "embed"

//go:embed scripts
var scripts embed.FS

// Shells are those that have a completion script.
var Shells = []string{"bash", "zsh", "fish"}

// Script returns a shell's completion script.
func Script(shell string) ([]byte, error) { return scripts.ReadFile("scripts/contain." + shell) }
