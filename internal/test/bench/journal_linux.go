package main

// journalJobs compare a session that has a journal with one that has none.
func (b *bench) journalJobs() []job {
	both := func(flags ...string) []variant {
		flags = append(flags, "-g", "exec:full", "-g", "fs:ro:"+b.goroot)
		return []variant{b.under("contain", flags...), b.under("--journal", append(flags, "--journal")...)}
	}
	npm, guarded := sh(installPackages), []string{"-p", "node,guard"}
	return []job{
		{name: "journal: start", rounds: 201, argv: []string{"/bin/true"}, variants: both()},
		{name: "journal: start in a large tree", rounds: 201, setUp: makeTree, argv: []string{"/bin/true"}, variants: both()},
		{name: "journal: grep -r", rounds: 9, setUp: makeTree, argv: []string{"grep", "-r", "--exclude-dir=.git", "package unsafe", "tree"}, variants: both()},
		{name: "journal: npm ci", rounds: 7, setUp: makePackages, argv: npm, variants: both("-p", "node")},
		{name: "journal: npm ci, under guards", rounds: 7, setUp: makePackages, argv: npm, variants: both(guarded...)},
		{name: "journal: cold go build", rounds: 5, setUp: makeModule, before: "rm -rf cache/go module/m", argv: sh("cd module; go build"), variants: both()},
	}
}
