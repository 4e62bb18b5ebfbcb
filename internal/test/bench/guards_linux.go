package main

import (
	"fmt"
	"slices"
)

// guardJobs repeats the jobs that have a plain default mode, with guards added to it.
func (b *bench) guardJobs(jobs []job) (guarded []job) {
	for _, j := range jobs {
		i := slices.IndexFunc(j.variants, func(v variant) bool { return v.name == "contain" })
		if i < 0 {
			continue
		}
		plain := j.variants[i]
		with := func(name string, flags ...string) variant {
			return variant{name: name, wrapper: slices.Insert(slices.Clone(plain.wrapper), 1, flags...)}
		}
		j.name = "guards: " + j.name
		j.variants = []variant{plain, with("-p guard", "-p", "guard")}
		if j.rounds > 7 {
			j.variants = append(j.variants, with("--protect", "--protect", "*.pem"),
				with("2 patterns", patterns(2)...), with("20 patterns", patterns(20)...))
		}
		guarded = append(guarded, j)
	}
	// The survey waits for the first change, so this start includes it.
	change := job{rounds: 101, setUp: makeTree, argv: []string{"touch", "tree/stamp"}}
	variants := []variant{b.under("contain"), b.under("-p guard", "-p", "guard")}
	return append(guarded, change.as("guards: start and one change, in a large tree", variants...))
}

// patterns returns guards of four shapes. The first guard hides, so every count traps the same calls.
func patterns(count int) (flags []string) {
	shapes := []string{"--hide=secret%d", "--protect=*.key%d", "--hide=./config%d/**/*.json", "--protect=./tools%d"}
	for i := range count {
		flags = append(flags, fmt.Sprintf(shapes[i%len(shapes)], i))
	}
	return flags
}
