package main

// makePackages packs 20 packages of 250 files each, and locks a project that needs them.
const makePackages = `[ -d npm ] || { mkdir -p npm/app; cd npm
	for p in $(seq 20); do
		mkdir -p package/lib; printf '{"name": "p%d", "version": "1.0.0"}' $p >package/package.json
		for f in $(seq 250); do echo "module.exports = $f" >package/lib/$f.js; done
		tar -czf p$p.tgz package
	done
	cd app; echo '{}' >package.json; npm install --no-audit ../p*.tgz; }`

// journalJobs compare a session that has a journal with one that has none.
func (b *bench) journalJobs() []job {
	both := func(flags ...string) []variant {
		flags = append(flags, "-g", "exec:full", "-g", "fs:ro:"+b.goroot)
		return []variant{b.under("contain", flags...), b.under("--journal", append(flags, "--journal")...)}
	}
	sh := func(script string) []string { return []string{"sh", "-ec", script} }
	npm, guarded := sh("cd npm/app; npm ci --no-audit"), []string{"-p", "node,guard"}
	return []job{
		{name: "journal: start", rounds: 201, argv: []string{"/bin/true"}, variants: both()},
		{name: "journal: start in a large tree", rounds: 201, setUp: makeTree, argv: []string{"/bin/true"}, variants: both()},
		{name: "journal: grep -r", rounds: 9, setUp: makeTree, argv: []string{"grep", "-r", "--exclude-dir=.git", "package unsafe", "tree"}, variants: both()},
		{name: "journal: npm ci", rounds: 7, setUp: makePackages, argv: npm, variants: both("-p", "node")},
		{name: "journal: npm ci, under guards", rounds: 7, setUp: makePackages, argv: npm, variants: both(guarded...)},
		{name: "journal: cold go build", rounds: 5, setUp: makeModule, before: "rm -rf home/.cache module/m", argv: sh("cd module; go build"), variants: both()},
	}
}
