package seatbelt

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/exec"
	"github.com/contain/contain/internal/core/resolve"
)

// Programs returns the files that have to start for a command and its pinned programs to run: each one's own, its
// interpreter's, and the program that one of Apple's stubs hands over to.
func Programs(command string, pins *exec.Pins, search exec.Search) []string {
	c := collector{search: search}
	if command != "" {
		pin, _ := search.Pin(command)
		c.add(pin.Found)
	}
	for _, name := range slices.Sorted(maps.Keys(pins.All())) {
		pin := pins.All()[name]
		c.add(cmp.Or(pin.File, pin.Found))
	}
	return c.files
}

type collector struct {
	search exec.Search
	files  []string
}

// add takes a path that may not exist yet, and then names whatever is put there.
func (c *collector) add(name string) {
	file, err := c.search.Find(name)
	if err != nil {
		return
	}
	defer file.Close()
	if slices.Contains(c.files, file.Path) {
		return
	}
	c.files = append(c.files, file.Path)

	image := exec.Predict(file, []string{name}, c.search.Find)
	defer image.Close()
	if image.Script {
		c.add(image.Program.Path)
	}
	if image.Hop != nil {
		if pin, found := c.search.Pin(image.Hop[0]); found {
			c.add(pin.Found)
		}
	}
	for _, candidate := range BehindStub(file.Path) {
		if pin, _ := c.search.Pin(candidate); pin.File != "" {
			c.add(pin.File)
			break
		}
	}
}

// BehindStub returns where the real program may be, best first, if file is one of Apple's stubs or Python's.
func BehindStub(file string) (candidates []string) {
	if file == "/bin/sh" {
		return []string{"/private/var/select/sh"}
	}
	// In a framework, bin/python3 only starts the application that is the interpreter.
	version, name, _ := strings.Cut(file, "/bin/python")
	if strings.HasSuffix(resolve.Dir(version), ".framework/Versions") && !strings.Contains(name, "/") {
		return []string{version + "/Resources/Python.app/Contents/MacOS/Python"}
	}
	if resolve.Dir(file) != "/usr/bin" {
		return nil
	}
	for _, developer := range []string{"/private/var/db/xcode_select_link", "/Library/Developer/CommandLineTools"} {
		for _, bin := range []string{"usr/bin", "Toolchains/XcodeDefault.xctoolchain/usr/bin"} {
			candidates = append(candidates, path.Join(developer, bin, path.Base(file)))
		}
	}
	return candidates
}
