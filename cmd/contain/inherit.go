package main

import (
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/contain/contain/internal/front/profile"
	"github.com/contain/contain/internal/lib/environ"
	"github.com/contain/contain/internal/lib/settings"
)

// This file has the variables and descriptors that the user hands to the command.

// variables returns what --env-file and then --env give, as NAME=VALUE.
func variables(files, flags []string, here string) (env []string, err error) {
	for _, name := range files {
		file, err := profile.Absolute(name, here)
		if err == nil {
			var more []string
			more, err = settings.ReadEnvFile(file)
			env = append(env, more...)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot use the variables in %s: %w", name, err)
		}
	}
	for _, flag := range flags {
		pattern, _, hasValue := strings.Cut(flag, "=")
		if pattern == "" {
			return nil, errors.New("--env needs NAME or NAME=VALUE")
		} else if hasValue {
			env = append(env, flag)
			continue
		}
		for _, variable := range os.Environ() {
			name := environ.Name(variable)
			isMatch, _ := path.Match(pattern, name)
			if name == pattern || isMatch && strings.Contains(pattern, "*") {
				env = append(env, variable)
			}
		}
	}
	return env, nil
}

// maxDescriptor is above the numbers that shells choose.
const maxDescriptor = 1023

// descriptors returns a command's extra files: those of --keep-fd, and those that a shell's <(...) put in its
// arguments.
func descriptors(asked []int, argv []string) (files []*os.File, err error) {
	for _, fd := range asked {
		if fd < 0 || fd > maxDescriptor {
			return nil, fmt.Errorf("--keep-fd takes a number from 0 to %d", maxDescriptor)
		} else if !isInherited(fd) {
			return nil, fmt.Errorf("cannot keep descriptor %d: it is not open", fd)
		}
	}
	for _, fd := range slices.Concat(asked, namedDescriptors(argv)) {
		i := fd - 3
		if i < 0 {
			continue // the streams are always passed
		}
		files = append(files, make([]*os.File, max(0, i+1-len(files)))...)
		if files[i] == nil {
			files[i] = os.NewFile(uintptr(fd), "descriptor")
		}
	}
	return files, nil
}

func namedDescriptors(argv []string) (fds []int) {
	for _, arg := range argv {
		if !strings.Contains(arg, "/fd/") {
			continue
		}
		// A whole argument counts, or its end as in --file=/dev/fd/63 or @/dev/fd/63. A word of a script does not.
		found := regexp.MustCompile(`^(?:\S*[=@:,]|-\w)?/(?:dev|proc/self)/fd/(\d+)$`).FindStringSubmatch(arg)
		if found == nil {
			continue
		}
		fd, err := strconv.Atoi(found[1])
		if err == nil && fd <= maxDescriptor && isInherited(fd) && !term.IsTerminal(fd) {
			fds = append(fds, fd)
		}
	}
	return fds
}

// isInherited tells the caller's descriptors from this process's own, all of which close at an exec.
func isInherited(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

// closedDescriptors returns the descriptors that the caller passed and the command does not get.
func closedDescriptors(kept []*os.File) (closed []int) {
	entries, _ := os.ReadDir("/dev/fd") // without the list, the report only says less
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if i := fd - 3; i >= 0 && (i >= len(kept) || kept[i] == nil) && isInherited(fd) && !term.IsTerminal(fd) {
			closed = append(closed, fd)
		}
	}
	return closed
}
