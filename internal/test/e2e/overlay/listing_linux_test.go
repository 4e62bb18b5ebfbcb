package overlay

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	. "github.com/contain/contain/internal/test/e2e/harness"
)

// These tests also run in the Docker-like host, where the supervisor cannot borrow a descriptor that is being listed.

// withHeldEntries makes a tree whose files named *.held, and whose directories named held, are held.
const withHeldEntries = `mkdir -p tree/deep/held; touch tree/plain tree/old.held tree/gone.held tree/deep/held/old`

const changeEntries = `set -e; cd tree; rm gone.held; touch new.held deep/held/new other; ln -s plain link.held
	mkdir -p held/a/b; touch held/a/b/c; mv deep/held/old deep/held/moved; cd ..
`

func TestListingsHaveTheHeldEntries(t *testing.T) {
	f := NewFixture(t)
	twin := NewSerialFixture(t)
	f.Outside().Sh(withHeldEntries).Succeeds()
	twin.Outside().Sh(withHeldEntries).Succeeds()
	const look = `ls -a tree tree/deep/held tree/held; echo tree/*; find tree | sort; find tree -type d | sort
		find tree -type l; "$1" list tree/deep/held`
	holding := f.Parent(Hold("*.held"), Hold("held"))
	want := twin.Outside().Sh(changeEntries+look, ProbePath).Succeeds().Stdout
	holding.Sh(changeEntries+look, ProbePath).Prints(want)
	holding.Sh(look, ProbePath).Prints(want)
	f.Outside().Sh("ls tree tree/deep/held | xargs").
		Answers("tree: deep gone.held old.held other plain tree/deep/held: old")
}

func TestToolsRemoveATreeWithHeldEntries(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("/usr/bin/python3")
	holding := f.Parent(Hold("*.held"), Hold("held"))
	for _, remove := range []string{
		`/usr/bin/python3 -c 'import shutil; shutil.rmtree("tree")'`, "find tree -delete", "rm -r tree",
	} {
		f.Outside().Sh(withHeldEntries).Succeeds()
		r := holding.Sh(changeEntries + remove + "; ls -A").Succeeds().Prints("")
		assert.Empty(t, r.Stderr, remove)
		assert.NoDirExists(t, f.Path("tree"), remove)
	}
}

func TestToolsListThousandsOfHeldFiles(t *testing.T) {
	f := NewFixture(t)
	f.NeedTools("/usr/bin/python3")
	for i := range 100 {
		f.Write(fmt.Sprint("held/real", i), "")
	}
	defer f.ExpectUnchanged("held")()
	holding := f.Parent(Hold("held")).Unaudited().Slow()
	holding.Sh(`set -e; cd held; seq -f file%g 3000 | xargs touch; rm real?
		ls | wc -l; ls | uniq | wc -l; find . -type f | wc -l
		/usr/bin/python3 -c 'import os; fd = os.open(".", 0); print(len(os.listdir(fd)), len(os.listdir(fd)))'`).
		Succeeds().Prints("3090\n3090\n3090\n3090 3090\n")

	// Each file is deleted while the listing is under way.
	holding.Sh(`/usr/bin/python3 -c 'import os; print(len([os.unlink(e) for e in os.scandir("held")]))'; ls held`).
		Succeeds().Prints("3090\n")
}

func TestListingOfAPrivateDirectoryHasTheGrantedPaths(t *testing.T) {
	f := NewFixture(t)
	for _, name := range []string{"file", "dir/a", "deep/er/b", "deep/other", "deep/file"} {
		f.Write(f.Decoy+"/"+name, "")
	}
	defer f.ExpectUnchanged(f.Decoy)()
	const look = `cd "$1"; touch own deep/own; find . | sort | xargs; ls | xargs`
	f.Parent(Private(f.Decoy), RO(f.Decoy+"/file"), RW(f.Decoy+"/dir"), RO(f.Decoy+"/deep/er"),
		RO(f.Decoy+"/deep/file")).Sh(look, f.Decoy).Succeeds().
		Prints(". ./deep ./deep/er ./deep/er/b ./deep/file ./deep/own ./dir ./dir/a ./file ./own\ndeep dir file own\n")
	f.Parent(Private(f.Decoy)).Sh(`cd "$1"; find . -type f | sort | xargs`, f.Decoy).Prints("./deep/own ./own\n")
}
