package trace

import (
	"slices"

	"github.com/contain/contain/internal/linux/filter"
)

// A new image's stack holds the count of its arguments, the pointers to those and to its variables, each list
// ending in zero, and pairs of facts from the kernel that end likewise. Below that, the stack is still unused.

// editEnvironment changes the variables that an image will start with. It moves the stack pointer in r.
func (i *image) editEnvironment(r *registers, edit func(env []string) []string) error {
	memory := filter.Memory(i.pid)
	var count uint64
	if err := memory.Read(r.stack(), filter.Bytes(&count)); err != nil {
		return err
	}
	envAt := r.stack() + (count+2)*wordSize
	old, err := memory.Strings(envAt)
	if err != nil {
		return err
	}
	env := edit(slices.Clone(old))
	if slices.Equal(env, old) {
		return nil
	}
	arguments, pointers := make([]byte, envAt-r.stack()), make([]uint64, len(old))
	facts, err := readFacts(memory, envAt+uint64(len(old)+1)*wordSize)
	if err != nil {
		return err
	}
	if err := memory.Read(r.stack(), arguments); err != nil {
		return err
	}
	places := map[string]uint64{}
	for n, variable := range old {
		if err := memory.Read(envAt+uint64(n)*wordSize, filter.Bytes(&pointers[n])); err != nil {
			return err
		}
		if slices.Contains(env, variable) {
			places[variable] = pointers[n]
		} else if err := memory.Write(pointers[n], make([]byte, len(variable))); err != nil { // or /proc would still show it
			return err
		}
	}

	// The new lists end where the old ones did, with the added texts between them and the old texts.
	end := envAt + uint64(len(old)+1)*wordSize + uint64(len(facts))
	var texts []byte
	pointers = pointers[:0]
	for _, variable := range env {
		if places[variable] == 0 {
			texts = slices.Concat([]byte(variable), []byte{0}, texts)
			places[variable] = end - uint64(len(texts))
		}
		pointers = append(pointers, places[variable])
	}
	lists := slices.Concat(arguments, bytesOf(append(pointers, 0)), facts)
	const alignment = 16
	start := (end - uint64(len(texts)+len(lists))) &^ (alignment - 1)
	padding := make([]byte, end-start-uint64(len(texts)+len(lists)))
	r.setStack(start)
	return memory.Write(start, slices.Concat(lists, padding, texts))
}

func readFacts(memory filter.Memory, address uint64) (facts []byte, err error) {
	for {
		var pair [2]uint64
		if err := memory.Read(address+uint64(len(facts)), filter.Bytes(&pair)); err != nil {
			return nil, err
		}
		if facts = append(facts, filter.Bytes(&pair)...); pair[0] == 0 {
			return facts, nil
		}
	}
}
