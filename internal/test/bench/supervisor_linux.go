package main

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/contain/contain/internal/linux/procfs"
)

// measureSupervisor watches its memory over a million calls, and then its rest.
func (b *bench) measureSupervisor() {
	b.shell(makeFile)
	cmd := b.command(append(b.under("").wrapper, b.self, "batches", "stat", "100000", "a/b/file")...)
	input, err := cmd.StdinPipe()
	check(err)
	output, err := cmd.StdoutPipe()
	check(err)
	check(cmd.Start())
	pid, lines := cmd.Process.Pid, bufio.NewScanner(output)

	fmt.Println("supervisor")
	for batch := 1; batch <= 10; batch++ {
		_, err := fmt.Fprintln(input)
		check(err)
		lines.Scan()
		if batch == 1 || batch == 5 || batch == 10 {
			fmt.Printf("  resident after %d calls: %s\n", batch*100_000, procfs.Status(pid).Get("VmRSS"))
		}
	}
	fmt.Printf("  peak: %s\n", procfs.Status(pid).Get("VmHWM"))
	time.Sleep(2 * time.Second)
	before := wakeUps(pid)
	time.Sleep(5 * time.Second)
	fmt.Printf("  wake-ups in 5 s of idling: %d\n", wakeUps(pid)-before)
	check(input.Close())
	check(cmd.Wait())
}

func wakeUps(pid int) (total int) {
	threads, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/task/*/status")
	for _, name := range threads {
		text, _ := os.ReadFile(name)
		total += procfs.Fields(text).Int("voluntary_ctxt_switches")
	}
	return total
}
