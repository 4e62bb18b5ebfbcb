// Package environ reads and edits the list of variables that a process is started with.
package environ

import (
	"slices"
	"strings"
)

// List holds variables as NAME=VALUE. No method changes the list that it is called on.
type List []string

// Name returns the NAME in NAME=VALUE.
func Name(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}

// Lookup returns a variable's last value, which is the one that package os/exec passes on.
func (l List) Lookup(name string) (value string, isSet bool) {
	for _, variable := range slices.Backward(l) {
		if value, isSet := strings.CutPrefix(variable, name+"="); isSet {
			return value, true
		}
	}
	return "", false
}

// Get is Lookup for a caller that treats an empty variable and an unset one alike.
func (l List) Get(name string) string {
	value, _ := l.Lookup(name)
	return value
}

// Without returns the list with a variable unset.
func (l List) Without(name string) List {
	return slices.DeleteFunc(slices.Clone(l), func(variable string) bool { return Name(variable) == name })
}

// With returns the list with a variable set, at its end.
func (l List) With(name, value string) List { return append(l.Without(name), name+"="+value) }

// WithDefault is With, unless the variable is set already.
func (l List) WithDefault(name, value string) List {
	if _, isSet := l.Lookup(name); isSet {
		return l
	}
	return append(slices.Clip(l), name+"="+value)
}

// Deduplicated keeps the last value of each variable, in the position of its first.
func (l List) Deduplicated() List {
	unique, positions := List{}, map[string]int{}
	for _, variable := range l {
		if i, isSeen := positions[Name(variable)]; isSeen {
			unique[i] = variable
			continue
		}
		positions[Name(variable)] = len(unique)
		unique = append(unique, variable)
	}
	return unique
}
