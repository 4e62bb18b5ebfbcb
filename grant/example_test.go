package grant_test

import (
	"fmt"

	"github.com/contain/contain/grant"
)

func ExampleGrant_Covers() {
	g := grant.MustParse("fs:rw:/work", "exec:allowlist:git,ls")
	fmt.Println(g.Covers(grant.MustParse("fs:ro:/work/src")))
	fmt.Println(g.Covers(grant.MustParse("fs:rw:/etc")))
	// Output:
	// true
	// false
}

func ExampleGrant_Attenuate() {
	parent := grant.MustParse("fs:ro:/work", "exec:full", "net:connect:*:443")
	request := grant.MustParse("fs:rw:/work/src", "exec:allowlist:git", "net:connect:example.test", "pty:on")
	for _, spec := range parent.Attenuate(request).Specs() {
		fmt.Println(spec)
	}
	// Output:
	// fs:ro:/work/src
	// exec:allowlist:git
	// net:connect:example.test:443
}

func ExampleParse() {
	_, err := grant.Parse("fs:/work")
	fmt.Println(err)
	// Output:
	// invalid grant spec "fs:/work": the mode is missing; write "fs:ro:/work" or "fs:rw:/work"
}

func ExampleFacet_Argv() {
	for _, f := range grant.MustParse(`exec:argv-exact:git commit -m "first draft"`).Facets() {
		fmt.Printf("%q\n%s\n", f.Argv(), f)
	}
	// Output:
	// ["git" "commit" "-m" "first draft"]
	// exec:argv-exact:git commit -m 'first draft'
}
