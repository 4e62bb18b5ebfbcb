package seatbelt

import "strings"

const hereDocuments = "/private/var/tmp"

// IsHereDocument reports whether a path is one that every profile leaves to bash.
func IsHereDocument(path string) bool {
	number, ok := strings.CutPrefix(path, hereDocuments+"/sh-thd-")
	return ok && number != "" && strings.Trim(number, "0123456789") == ""
}

// baseline is what every session gets. Seatbelt ranks rules in this order: a named operation over a starred one, a
// filtered rule over an unfiltered one, and then the later over the earlier.
const baseline code = `(version 1)
(deny default)

; The default does not cover these.
(deny process-info* nvram* iokit-get-properties file-link)
(deny process-info-pidinfo)
(deny mach-lookup (xpc-service-name-prefix ""))
; F_MAKECOMPRESSED and F_TRANSFEREXTENTS write through a read-only descriptor.
(deny system-fcntl (fcntl-command 80) (fcntl-command 110))

; The session's own processes.
(allow process-fork)
(allow signal process-info* process-info-pidinfo (target self) (target same-sandbox))

; The loader aborts unless it can open the root directory.
(allow file-read* file-test-existence (literal "/"))
(allow file-read-metadata file-test-existence
  (literal "/etc") (literal "/tmp") (literal "/var") (literal "/dev")
  (literal "/dev/stdin") (literal "/dev/stdout") (literal "/dev/stderr"))
; Apple's bash keeps a here-document in /var/tmp, whatever TMPDIR says, once access(2) has found that writable.
(allow file-read-metadata file-test-existence file-write-data (literal "` + hereDocuments + `"))
(allow file-read-data file-read-metadata file-test-existence file-write-data
  (regex #"^` + hereDocuments + `/sh-thd-[0-9]+$"))
(allow file-write-create file-write-unlink
  (require-all (regex #"^` + hereDocuments + `/sh-thd-[0-9]+$") (vnode-type REGULAR-FILE)))
; Opening one of these copies a descriptor, with no more access than it had.
(allow file-read-data file-read-metadata file-write-data file-test-existence (subpath "/dev/fd"))

; The machine's size, version and interfaces.
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "net.routetable.")
  (sysctl-name "kern.argmax") (sysctl-name "kern.boottime") (sysctl-name "kern.hostname")
  (sysctl-name "kern.ipc.somaxconn") (sysctl-name "kern.maxfilesperproc") (sysctl-name "kern.maxproc")
  (sysctl-name "kern.ngroups") (sysctl-name "kern.osproductversion") (sysctl-name "kern.osrelease")
  (sysctl-name "kern.ostype") (sysctl-name "kern.osvariant_status") (sysctl-name "kern.osversion")
  (sysctl-name "kern.secure_kernel") (sysctl-name "kern.usrstack64") (sysctl-name "kern.version")
  (sysctl-name "kern.aiomax") (sysctl-name "kern.posix1version") (sysctl-name "kern.saved_ids")
  (sysctl-name "kern.sysv.semmns") (sysctl-name "kern.sysv.shmmin")
  (sysctl-name "sysctl.proc_cputype") (sysctl-name "sysctl.proc_translated") (sysctl-name "vm.loadavg"))
(deny sysctl-read (sysctl-name-regex #"procargs"))
; Java and V8 ask questions by writing these.
(allow sysctl-write (sysctl-name "kern.grade_cputype") (sysctl-name "kern.tcsm_enable"))

; Users and groups, and libc's own services. The keychain and LaunchServices stay closed.
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.bsd.dirhelper") (global-name "com.apple.system.notification_center")
  (global-name "com.apple.logd") (global-name "com.apple.system.logger"))
; Watching files, and the network's settings, without which many Rust programs panic.
(allow mach-lookup (global-name "com.apple.FSEvents") (global-name "com.apple.SystemConfiguration.configd"))
; Python's multiprocessing.
(allow ipc-posix-sem)
(allow system-socket (socket-domain AF_UNIX))
`

// noTerminals comes after the grant, which may cover /dev.
const noTerminals code = `(deny file-read-data file-write* file-write-data file-ioctl
  (regex #"^/dev/(tty|pty|ptmx|console|cu[.])"))
`

// newTerminals relies on the extension that the kernel issues for a pty made
// inside the sandbox. Without it the pattern would match the user's terminals.
const newTerminals code = `(allow pseudo-tty)
; ttyname lists the devices.
(allow file-read-data (literal "/dev"))
(allow ` + useTerminal + `
  (literal "/dev/ptmx") (literal "/dev/tty")
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
`

const useTerminal code = "file-read-data file-read-metadata file-write-data file-ioctl file-test-existence"

// noTyping refuses TIOCSTI by number, since some releases lack the name.
const noTyping code = "(deny file-ioctl (ioctl-command 2147578994))\n"

const internetSockets code = "(allow system-socket (socket-domain AF_INET) (socket-domain AF_INET6))\n"

// ResolverSocket is how programs look names up. It is opened by net facets, which name no path.
const ResolverSocket = "/private/var/run/mDNSResponder"

// nameServices reach the network for their caller, so they come only with a facet for any host.
const nameServices code = `(allow network-outbound (literal "` + ResolverSocket + `"))
(allow file-read-metadata file-test-existence (literal "` + ResolverSocket + `"))
(allow mach-lookup
  (global-name "com.apple.dnssd.service") (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
`

// certificateServices are how Go's programs and Apple's verify a host.
const certificateServices code = `(allow mach-lookup
  (global-name "com.apple.trustd") (global-name "com.apple.trustd.agent")
  (global-name "com.apple.TrustEvaluationAgent"))
`

const openNetwork code = `(allow network-outbound (remote ip "*:*"))
(allow network-bind network-inbound (local udp "*:*"))
`

// preferenceServices serve only the domains that user-preference-read allows, and those whose files can be read.
const preferenceServices code = `(allow mach-lookup
  (global-name "com.apple.cfprefsd.agent") (global-name "com.apple.cfprefsd.daemon")
  (local-name "com.apple.cfprefsd.agent"))
(allow ipc-posix-shm-read-data (ipc-posix-name-prefix "apple.cfprefs."))
`
