package policy

// NameServiceTrees are where the C library's name-service modules look for a user, a group or a host on behalf of any
// program, as /etc/nsswitch.conf tells them to. If one is refused, the library goes on to the next module.
var NameServiceTrees = []string{
	"/run/nscd", "/var/cache/nscd", "/var/db/nscd",
	// systemd, mymachines, resolve and myhostname.
	"/run/systemd/userdb", "/etc/userdb", "/run/userdb", "/run/host/userdb", "/etc/systemd/dont-synthesize-nobody", "/run/systemd/dynamic-uid",
	"/run/systemd/machines", "/run/systemd/machine", "/run/systemd/resolve/io.systemd.Resolve", "/proc/sys/net/ipv6/conf/all/disable_ipv6",
	// sss, winbind, ldap and other directories.
	"/var/lib/sss/mc", "/var/lib/sss/pipes", "/run/samba/winbindd", "/run/winbindd", "/var/lib/samba/winbindd_privileged",
	"/run/nslcd", "/etc/ldap.conf", "/etc/libnss-ldap.conf", "/etc/nss_ldap.conf", "/run/authd.sock", "/run/kanidm-unixd", "/run/himmelblaud",
	// mdns, libvirt, nis and hesiod.
	"/run/avahi-daemon", "/etc/mdns.allow", "/var/lib/libvirt/dnsmasq", "/var/yp/binding", "/etc/default/nss", "/etc/hesiod.conf",
	// db, extrausers and the caches of cloud logins.
	"/var/lib/misc/passwd.db", "/var/lib/misc/group.db", "/var/lib/misc/protocols.db", "/var/lib/misc/services.db",
	"/var/lib/misc/DB_CONFIG", "/var/db/passwd.db", "/var/db/group.db", "/var/db/protocols.db", "/var/db/services.db",
	"/var/lib/extrausers", "/etc/passwd.cache", "/etc/group.cache", "/etc/oslogin_passwd.cache", "/etc/oslogin_group.cache",
}
