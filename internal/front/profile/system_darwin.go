package profile

var systemDevices = []string{"/dev/null", "/dev/zero", "/dev/dtracehelper"}

// systemFiles hold no secrets by convention. So they leave out /System, which has the data volume beneath it, and
// /opt/homebrew as a whole, for its etc and var.
var systemFiles = []string{
	"/dev/random", "/dev/urandom", "/dev/autofs_nowait",

	// The loader, its cache, the frameworks and Rosetta.
	"/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple",
	"/private/var/db/dyld",

	// What /bin/sh and the stubs in /usr/bin hand over to.
	"/var/select", "/var/select/developer_dir", "/var/db/xcode_select_link",
	"/Library/Developer/CommandLineTools", "/Applications/Xcode.app/Contents",
	"/Library/Preferences/com.apple.dt.Xcode.plist",

	// The Python of python.org.
	"/Library/Frameworks/Python.framework",
	// Homebrew on Apple silicon. On Intel it lies in /usr.
	"/opt/homebrew/bin", "/opt/homebrew/sbin", "/opt/homebrew/lib", "/opt/homebrew/libexec", "/opt/homebrew/include",
	"/opt/homebrew/share", "/opt/homebrew/opt", "/opt/homebrew/Cellar", "/opt/homebrew/Frameworks",

	// The C library.
	"/etc/passwd", "/etc/group", "/etc/localtime", "/var/db/timezone",

	// Name lookup and certificates, of no use without a net facet.
	"/etc/hosts", "/etc/resolv.conf", "/etc/services", "/etc/protocols",
	"/etc/ssl/cert.pem", "/etc/ssl/certs", "/etc/ssl/openssl.cnf",
	"/opt/homebrew/etc/ca-certificates", "/opt/homebrew/etc/openssl@3/cert.pem",
	"/opt/homebrew/etc/openssl@3/openssl.cnf",

	// Parts of ordinary tools.
	"/etc/profile", "/etc/bashrc", "/etc/zshenv", "/etc/zprofile", "/etc/zshrc", "/etc/shells", "/etc/paths",
	"/etc/paths.d", "/etc/gitconfig", "/opt/homebrew/etc/gitconfig",
}

func ownLimits() []string { return nil }
