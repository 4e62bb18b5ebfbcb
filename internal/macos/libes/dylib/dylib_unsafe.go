// Package dylib loads the Endpoint Security library with no cgo and no SDK. On
// Linux only tests may import it: it makes a program depend on the C library.
package dylib

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/macos/libes"
)

// Load binds the functions of the library at esPath, and the clock and block runtime of the one at systemPath. Neither
// need be a file: macOS keeps both in its shared cache.
func Load(esPath, systemPath string) (*libes.Library, error) {
	es, err := purego.Dlopen(esPath, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	system, err := purego.Dlopen(systemPath, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}

	l := new(libes.Library)
	var timebaseInfo func(*libes.Timebase) int32
	blockClass, err := purego.Dlsym(system, "_NSConcreteGlobalBlock")
	err = errors.Join(err,
		bind(&l.AbsoluteTime, system, "mach_absolute_time"),
		bind(&timebaseInfo, system, "mach_timebase_info"),
		bind(&l.NewClient, es, "es_new_client"),
		bind(&l.DeleteClient, es, "es_delete_client"),
		bind(&l.Subscribe, es, "es_subscribe"),
		bind(&l.UnsubscribeAll, es, "es_unsubscribe_all"),
		bind(&l.UnmuteAllPaths, es, "es_unmute_all_paths"),
		bind(&l.ClearCache, es, "es_clear_cache"),
		bind(&l.RespondAuth, es, "es_respond_auth_result"),
		bind(&l.RespondFlags, es, "es_respond_flags_result"),
		bind(&l.RetainMessage, es, "es_retain_message"),
		bind(&l.ReleaseMessage, es, "es_release_message"),
		bind(&l.ExecArgCount, es, "es_exec_arg_count"),
		bind(&l.ExecArg, es, "es_exec_arg"),
	)
	if err != nil {
		return nil, err
	}
	// These stay nil on a system that lacks them.
	_ = bind(&l.UnmuteAllTargetPaths, es, "es_unmute_all_target_paths")
	_ = bind(&l.NewDescendantsClient, es, "es_new_descendants_client")
	_ = bind(&l.SetDeadlineMissMode, es, "es_set_deadline_miss_mode")
	_ = bind(&l.GetDeadlineMissMode, es, "es_get_deadline_miss_mode")

	if timebaseInfo(&l.Timebase) != 0 || l.Timebase.Denominator == 0 {
		return nil, errors.New("mach_timebase_info failed")
	}
	l.Block = func(h handler) (uintptr, error) { return newBlock(blockClass, h) }
	return l, nil
}

func bind(function any, library uintptr, name string) error {
	address, err := purego.Dlsym(library, name)
	if err == nil {
		purego.RegisterFunc(function, address)
	}
	return err
}

type handler = func(libes.Client, libes.Message)

// block is a global block of Clang's ABI, followed by its descriptor.
type block struct {
	class      uintptr
	flags, _   uint32
	invoke     uintptr
	descriptor uintptr

	_, size uint64
}

// handlers holds the handler of each block, by its address.
var handlers sync.Map

// invoke serves every block, since a process can make few callbacks and free none.
var invoke = sync.OnceValue(func() uintptr {
	return purego.NewCallback(func(block uintptr, client libes.Client, message unsafe.Pointer) {
		h, _ := handlers.Load(block)
		h.(handler)(client, libes.MessageAt(message))
	})
})

// newBlock makes a block that is never freed, as the library expects of a global block.
func newBlock(class uintptr, h handler) (uintptr, error) {
	const isGlobal, literalSize = 1 << 28, 32
	size := int(unsafe.Sizeof(block{}))
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return 0, fmt.Errorf("cannot allocate a block: %w", err)
	}
	b := (*block)(unsafe.Pointer(&memory[0]))
	address := uintptr(unsafe.Pointer(b))
	*b = block{class: class, flags: isGlobal, invoke: invoke(), descriptor: address + literalSize, size: literalSize}
	handlers.Store(address, h)
	return address, nil
}
