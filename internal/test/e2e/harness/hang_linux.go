package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/contain/contain/internal/linux/procfs"
)

// examineHang says where each thread of a process and of its descendants waits, and then has the
// process print its goroutines. A rare hang on another machine leaves nothing else to go by.
func examineHang(pid int) string {
	threads := describeThreads(pid)
	// Go answers this signal with its stacks, and contain does not forward it.
	_ = syscall.Kill(pid, syscall.SIGSTKFLT)
	for deadline := time.Now().Add(5 * time.Second); procfs.Status(pid) != "" && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	return threads
}

func describeThreads(pid int) string {
	var text strings.Builder
	tasks, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	for _, task := range tasks {
		read := func(name string) string {
			data, _ := os.ReadFile(task + "/" + name) // the stack is for root alone
			return strings.TrimSpace(string(data))
		}
		status := procfs.Fields(read("status"))
		fmt.Fprintf(&text, "%s %s, %s in %s, call %s, pending %s, blocked %s\n%s\n", task, status.Get("Name"),
			status.Get("State"), read("wchan"), read("syscall"), status.Get("SigPnd"),
			status.Get("SigBlk"), read("stack"))
	}
	others, _ := procfs.Processes()
	for _, other := range others {
		if procfs.Status(other).Get("PPid") == strconv.Itoa(pid) {
			text.WriteString(describeThreads(other))
		}
	}
	return text.String()
}
