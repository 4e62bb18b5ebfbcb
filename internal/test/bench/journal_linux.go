package main

// journalJobs compare a session that has a journal with one that has none.
func (b *bench) journalJobs() []job {
	both := func(flags ...string) []variant {
		flags = append(flags, "-g", "exec:full", "-g", "fs:ro:"+b.goroot)
		return []variant{b.under("contain", flags...), b.under("--journal", append(flags, "--journal")...)}
	}
	return []job{
		job{rounds: 201, argv: doNothing}.as("journal: start", both()...),
		job{rounds: 201, setUp: makeTree, argv: doNothing}.as("journal: start in a large tree", both()...),
		grepTree.as("journal: grep -r", both()...),
		npmInstall.as("journal: npm ci", both("-p", "node")...),
		npmInstall.as("journal: npm ci, under guards", both("-p", "node,guard")...),
		coldBuild.as("journal: cold go build", both()...),
	}
}
