package libes

import "strconv"

// EventType is an es_event_type_t.
type EventType uint32

// The events that the source subscribes to.
var (
	AuthExec              = named(0, "AUTH_EXEC")
	AuthOpen              = named(1, "AUTH_OPEN")
	AuthKextLoad          = named(2, "AUTH_KEXTLOAD")
	AuthMmap              = named(3, "AUTH_MMAP")
	AuthMount             = named(5, "AUTH_MOUNT")
	AuthRename            = named(6, "AUTH_RENAME")
	AuthSignal            = named(7, "AUTH_SIGNAL")
	AuthUnlink            = named(8, "AUTH_UNLINK")
	AuthReadlink          = named(38, "AUTH_READLINK")
	AuthTruncate          = named(40, "AUTH_TRUNCATE")
	AuthLink              = named(42, "AUTH_LINK")
	AuthCreate            = named(44, "AUTH_CREATE")
	AuthSetAttrList       = named(45, "AUTH_SETATTRLIST")
	AuthSetExtAttr        = named(46, "AUTH_SETEXTATTR")
	AuthSetFlags          = named(47, "AUTH_SETFLAGS")
	AuthSetMode           = named(48, "AUTH_SETMODE")
	AuthSetOwner          = named(49, "AUTH_SETOWNER")
	AuthChdir             = named(50, "AUTH_CHDIR")
	AuthGetAttrList       = named(52, "AUTH_GETATTRLIST")
	AuthChroot            = named(56, "AUTH_CHROOT")
	AuthUtimes            = named(58, "AUTH_UTIMES")
	AuthClone             = named(60, "AUTH_CLONE")
	AuthGetExtAttr        = named(63, "AUTH_GETEXTATTR")
	AuthListExtAttr       = named(65, "AUTH_LISTEXTATTR")
	AuthReaddir           = named(67, "AUTH_READDIR")
	AuthDeleteExtAttr     = named(69, "AUTH_DELETEEXTATTR")
	AuthFSGetPath         = named(71, "AUTH_FSGETPATH")
	AuthSetTime           = named(74, "AUTH_SETTIME")
	AuthUIPCBind          = named(77, "AUTH_UIPC_BIND")
	AuthUIPCConnect       = named(79, "AUTH_UIPC_CONNECT")
	AuthExchangeData      = named(80, "AUTH_EXCHANGEDATA")
	AuthSetACL            = named(81, "AUTH_SETACL")
	AuthProcCheck         = named(85, "AUTH_PROC_CHECK")
	AuthGetTask           = named(87, "AUTH_GET_TASK")
	AuthSearchFS          = named(88, "AUTH_SEARCHFS")
	AuthFcntl             = named(90, "AUTH_FCNTL")
	AuthProcSuspendResume = named(92, "AUTH_PROC_SUSPEND_RESUME")
	AuthRemount           = named(98, "AUTH_REMOUNT")
	AuthGetTaskRead       = named(100, "AUTH_GET_TASK_READ")
	AuthCopyFile          = named(109, "AUTH_COPYFILE")
	NotifyExec            = named(9, "NOTIFY_EXEC")
	NotifyFork            = named(11, "NOTIFY_FORK")
	NotifyExit            = named(15, "NOTIFY_EXIT")
	NotifyPTYGrant        = named(83, "NOTIFY_PTY_GRANT")
	NotifyPTYClose        = named(84, "NOTIFY_PTY_CLOSE")
)

var eventNames = map[EventType]string{}

func named(t EventType, name string) EventType {
	eventNames[t] = name
	return t
}

// String returns Apple's name for the event, without its prefix.
func (t EventType) String() string {
	if name, ok := eventNames[t]; ok {
		return name
	}
	return "event " + strconv.Itoa(int(t))
}
