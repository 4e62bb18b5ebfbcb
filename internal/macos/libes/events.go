package libes

import "strconv"

// EventType is an es_event_type_t.
type EventType uint32

// The events that the source subscribes to.
const (
	AuthExec              EventType = 0
	AuthOpen              EventType = 1
	AuthKextLoad          EventType = 2
	AuthMmap              EventType = 3
	AuthMount             EventType = 5
	AuthRename            EventType = 6
	AuthSignal            EventType = 7
	AuthUnlink            EventType = 8
	AuthReadlink          EventType = 38
	AuthTruncate          EventType = 40
	AuthLink              EventType = 42
	AuthCreate            EventType = 44
	AuthSetAttrList       EventType = 45
	AuthSetExtAttr        EventType = 46
	AuthSetFlags          EventType = 47
	AuthSetMode           EventType = 48
	AuthSetOwner          EventType = 49
	AuthChdir             EventType = 50
	AuthGetAttrList       EventType = 52
	AuthChroot            EventType = 56
	AuthUtimes            EventType = 58
	AuthClone             EventType = 60
	AuthGetExtAttr        EventType = 63
	AuthListExtAttr       EventType = 65
	AuthReaddir           EventType = 67
	AuthDeleteExtAttr     EventType = 69
	AuthFSGetPath         EventType = 71
	AuthSetTime           EventType = 74
	AuthUIPCBind          EventType = 77
	AuthUIPCConnect       EventType = 79
	AuthExchangeData      EventType = 80
	AuthSetACL            EventType = 81
	AuthProcCheck         EventType = 85
	AuthGetTask           EventType = 87
	AuthSearchFS          EventType = 88
	AuthFcntl             EventType = 90
	AuthProcSuspendResume EventType = 92
	AuthRemount           EventType = 98
	AuthGetTaskRead       EventType = 100
	AuthCopyFile          EventType = 109
	NotifyExec            EventType = 9
	NotifyFork            EventType = 11
	NotifyExit            EventType = 15
	NotifyPTYGrant        EventType = 83
	NotifyPTYClose        EventType = 84
)

var eventNames = map[EventType]string{
	AuthExec:              "AUTH_EXEC",
	AuthOpen:              "AUTH_OPEN",
	AuthKextLoad:          "AUTH_KEXTLOAD",
	AuthMmap:              "AUTH_MMAP",
	AuthMount:             "AUTH_MOUNT",
	AuthRename:            "AUTH_RENAME",
	AuthSignal:            "AUTH_SIGNAL",
	AuthUnlink:            "AUTH_UNLINK",
	AuthReadlink:          "AUTH_READLINK",
	AuthTruncate:          "AUTH_TRUNCATE",
	AuthLink:              "AUTH_LINK",
	AuthCreate:            "AUTH_CREATE",
	AuthSetAttrList:       "AUTH_SETATTRLIST",
	AuthSetExtAttr:        "AUTH_SETEXTATTR",
	AuthSetFlags:          "AUTH_SETFLAGS",
	AuthSetMode:           "AUTH_SETMODE",
	AuthSetOwner:          "AUTH_SETOWNER",
	AuthChdir:             "AUTH_CHDIR",
	AuthGetAttrList:       "AUTH_GETATTRLIST",
	AuthChroot:            "AUTH_CHROOT",
	AuthUtimes:            "AUTH_UTIMES",
	AuthClone:             "AUTH_CLONE",
	AuthGetExtAttr:        "AUTH_GETEXTATTR",
	AuthListExtAttr:       "AUTH_LISTEXTATTR",
	AuthReaddir:           "AUTH_READDIR",
	AuthDeleteExtAttr:     "AUTH_DELETEEXTATTR",
	AuthFSGetPath:         "AUTH_FSGETPATH",
	AuthSetTime:           "AUTH_SETTIME",
	AuthUIPCBind:          "AUTH_UIPC_BIND",
	AuthUIPCConnect:       "AUTH_UIPC_CONNECT",
	AuthExchangeData:      "AUTH_EXCHANGEDATA",
	AuthSetACL:            "AUTH_SETACL",
	AuthProcCheck:         "AUTH_PROC_CHECK",
	AuthGetTask:           "AUTH_GET_TASK",
	AuthSearchFS:          "AUTH_SEARCHFS",
	AuthFcntl:             "AUTH_FCNTL",
	AuthProcSuspendResume: "AUTH_PROC_SUSPEND_RESUME",
	AuthRemount:           "AUTH_REMOUNT",
	AuthGetTaskRead:       "AUTH_GET_TASK_READ",
	AuthCopyFile:          "AUTH_COPYFILE",
	NotifyExec:            "NOTIFY_EXEC",
	NotifyFork:            "NOTIFY_FORK",
	NotifyExit:            "NOTIFY_EXIT",
	NotifyPTYGrant:        "NOTIFY_PTY_GRANT",
	NotifyPTYClose:        "NOTIFY_PTY_CLOSE",
}

// String returns Apple's name for the event, without its prefix.
func (t EventType) String() string {
	if name, ok := eventNames[t]; ok {
		return name
	}
	return "event " + strconv.Itoa(int(t))
}
