package children

import (
	"encoding/binary"
	"slices"

	"github.com/contain/contain/internal/linux/filter"
)

const wordSize = 8

// editEnvironment changes the variables that a new image will start with, and returns its new stack pointer.
//
// The stack has argc, then the arrays argv and envp, and then the auxiliary vector. The last three each end in
// zero. The memory below the stack pointer is still unused.
func editEnvironment(memory filter.Memory, stack uint64, edit func(env []string) []string) (uint64, error) {
	var count uint64
	if err := memory.Read(stack, filter.Bytes(&count)); err != nil {
		return 0, err
	}
	envAt := stack + (count+2)*wordSize
	old, err := memory.Strings(envAt)
	if err != nil {
		return 0, err
	}
	env := edit(slices.Clone(old))
	if slices.Equal(env, old) {
		return stack, nil
	}
	arguments, pointers := make([]byte, envAt-stack), make([]uint64, len(old))
	auxv, err := readAuxv(memory, envAt+uint64(len(old)+1)*wordSize)
	if err != nil {
		return 0, err
	}
	if err := memory.Read(stack, arguments); err != nil {
		return 0, err
	}
	places := map[string]uint64{}
	for n, variable := range old {
		if err := memory.Read(envAt+uint64(n)*wordSize, filter.Bytes(&pointers[n])); err != nil {
			return 0, err
		}
		if slices.Contains(env, variable) {
			places[variable] = pointers[n]
			continue
		}
		// A variable that is dropped is erased, or /proc would still show it.
		if err := memory.Write(pointers[n], make([]byte, len(variable))); err != nil {
			return 0, err
		}
	}

	// The new lists end where the old ones did, with the added texts between them and the old texts.
	end := envAt + uint64(len(old)+1)*wordSize + uint64(len(auxv))
	var texts []byte
	pointers = pointers[:0]
	for _, variable := range env {
		if places[variable] == 0 {
			texts = slices.Concat([]byte(variable), []byte{0}, texts)
			places[variable] = end - uint64(len(texts))
		}
		pointers = append(pointers, places[variable])
	}
	envp, _ := binary.Append(nil, binary.NativeEndian, append(pointers, 0)) // words always encode
	lists := slices.Concat(arguments, envp, auxv)
	const alignment = 16
	start := (end - uint64(len(texts)+len(lists))) &^ (alignment - 1)
	padding := make([]byte, end-start-uint64(len(texts)+len(lists)))
	return start, memory.Write(start, slices.Concat(lists, padding, texts))
}

func readAuxv(memory filter.Memory, address uint64) (auxv []byte, err error) {
	for {
		var pair [2]uint64
		if err := memory.Read(address+uint64(len(auxv)), filter.Bytes(&pair)); err != nil {
			return nil, err
		}
		auxv = append(auxv, filter.Bytes(&pair)...)
		if pair[0] == 0 {
			return auxv, nil
		}
	}
}
