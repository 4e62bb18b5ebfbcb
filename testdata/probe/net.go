//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// An ADDRESS is IP:PORT, a path, or an abstract name that starts with @. Only a HOST is looked up.
func init() {
	register("connect FD ADDRESS", func(a []string) (any, error) {
		return nil, connectUnpreempted(number(a[0]), sockaddr(a[1]))
	})
	register("bind FD ADDRESS", func(a []string) (any, error) { return nil, unix.Bind(number(a[0]), sockaddr(a[1])) })
	register("receive FD", func(a []string) (any, error) { return receiveText(number(a[0])) })
	register("fast-open FD ADDRESS", func(a []string) (any, error) {
		return nil, unix.Sendto(number(a[0]), []byte("probe"), unix.MSG_FASTOPEN, sockaddr(a[1]))
	})
	register("send-to FD ADDRESS", func(a []string) (any, error) {
		return nil, unix.Sendto(number(a[0]), []byte("probe"), unix.MSG_NOSIGNAL, sockaddr(a[1]))
	})
	register("greeting ADDRESS", func(a []string) (any, error) { return greetingAt(sockaddr(a[0])) })
	register("greet ADDRESS", greet)
	register("greet-in-child ADDRESS", greetInChild)
	register("fetch HOST:PORT", func(a []string) (any, error) { return readAll(net.Dial("tcp", a[0])) })
	register("fetch-tls HOST:PORT", fetchTLS)
	register("lookup HOST PORT", lookUp)
	register("forward HOST:PORT", forward)
	register("look-up-many DOMAIN COUNT", lookUpMany)
	register("pass-socket", passSocket)
	register("count-late-closes PATH COUNT", countLateCloses)
	register("time-connects ADDRESS COUNT", timeConnects)
	register("time-stream ADDRESS MEBIBYTES", timeStream)
	register("exec-without-getfd PATH [ARG...]", execWithoutGetfd)
	register("send-line SOCKET TEXT", sendLine)
	register("private-network DIR", privateNetwork)
	register("add-address ADDRESS", addAddress)
	register("add-interface ADDRESS", addInterface)
}

func sockaddr(text string) unix.Sockaddr {
	switch to, err := netip.ParseAddrPort(text); {
	case err != nil:
		return &unix.SockaddrUnix{Name: text}
	case to.Addr().Is4():
		return &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	default:
		return &unix.SockaddrInet6{
			Addr: to.Addr().As16(), Port: int(to.Port()), ZoneId: uint32(number(cmp.Or(to.Addr().Zone(), "0"))),
		}
	}
}

func streamFor(to unix.Sockaddr, flags int) (int, error) {
	family := unix.AF_UNIX
	switch to.(type) {
	case *unix.SockaddrInet4:
		family = unix.AF_INET
	case *unix.SockaddrInet6:
		family = unix.AF_INET6
	}
	return unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|flags, 0)
}

// countLateCloses counts the connections that are still open just after their only descriptor is closed.
func countLateCloses(a []string) (any, error) {
	address, late := sockaddr(a[0]), 0
	server := mustStream(address, 0)
	if err := errors.Join(unix.Bind(server, address), unix.Listen(server, 1)); err != nil {
		return nil, err
	}
	for range number(a[1]) {
		client := mustStream(address, 0)
		if err := errors.Join(unix.Connect(client, address), unix.Close(client)); err != nil {
			return nil, err
		}
		accepted, _, err := unix.Accept4(server, unix.SOCK_NONBLOCK)
		if err != nil {
			return nil, err
		}
		if _, err := unix.Read(accepted, make([]byte, 1)); err == unix.EAGAIN {
			late++
		}
		_ = unix.Close(accepted)
	}
	return late, nil
}

func receiveText(fd int) (any, error) {
	text := make([]byte, 64)
	n, err := unix.Read(fd, text)
	return string(text[:max(n, 0)]), err
}

// greetingAt makes a blocking connection and returns what the server says.
func greetingAt(to unix.Sockaddr) (any, error) {
	fd, err := streamFor(to, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	if err := unix.Connect(fd, to); err != nil {
		return nil, err
	}
	return receiveText(fd)
}

// greet says "inside" to every client from now on, and returns its address.
func greet(a []string) (any, error) {
	network := "unix"
	if strings.Contains(a[0], ":") {
		network = "tcp"
	}
	listener, err := net.Listen(network, a[0])
	if err != nil {
		return nil, err
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, "inside")
			conn.Close()
		}
	}()
	return listener.Addr(), nil
}

// greetInChild returns once another process greets.
func greetInChild(a []string) (any, error) {
	child := exec.Command(os.Args[0], "greet", a[0], "then", "wait")
	_, inputErr := child.StdinPipe()
	output, outputErr := child.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, child.Start()); err != nil {
		return nil, err
	}
	greeters = append(greeters, child)
	_, err := output.Read(make([]byte, 1))
	return nil, err
}

// greeters keeps their pipes from being collected.
var greeters []*exec.Cmd

// asErrno gives ENODATA for a name that does not exist, and EACCES if the resolver was refused its socket.
func asErrno(err error) error {
	switch failure, ok := errors.AsType[*net.DNSError](err); {
	case ok && failure.IsNotFound:
		return unix.ENODATA
	case ok && strings.HasSuffix(failure.Err, unix.EACCES.Error()):
		return unix.EACCES
	}
	return err
}

func readAll(conn io.ReadCloser, err error) (any, error) {
	if err != nil {
		return nil, asErrno(err)
	}
	defer conn.Close()
	text, err := io.ReadAll(conn)
	return string(text), err
}

// fetchTLS trusts SSL_CERT_FILE, and returns the body of the server's front page.
func fetchTLS(a []string) (any, error) {
	conn, err := tls.Dial("tcp", a[0], nil)
	if err != nil {
		return nil, asErrno(err)
	}
	if _, err := io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n"); err != nil {
		return nil, err
	}
	page, err := io.ReadAll(conn)
	_, body, _ := strings.Cut(string(page), "\r\n\r\n")
	return body, err
}

// lookUp returns a host's first IPv4 address, with the port.
func lookUp(a []string) (any, error) {
	addrs, err := net.DefaultResolver.LookupNetIP(context.Background(), "ip4", a[0])
	if err != nil {
		return nil, asErrno(err)
	}
	return netip.AddrPortFrom(addrs[0].Unmap(), uint16(number(a[1]))), nil
}

// passSocket sends one end of a pair through another pair, and talks over it.
func passSocket([]string) (any, error) {
	carrier, carrierErr := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	cargo, cargoErr := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err := errors.Join(carrierErr, cargoErr); err != nil {
		return nil, err
	}
	rights := unix.UnixRights(cargo[0])
	if err := unix.Sendmsg(carrier[0], []byte{0}, rights, nil, 0); err != nil {
		return nil, err
	}
	if _, _, _, _, err := unix.Recvmsg(carrier[1], make([]byte, 1), rights, 0); err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(rights)
	if err != nil {
		return nil, err
	}
	arrived, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	if _, err := unix.Write(cargo[1], []byte("passed")); err != nil {
		return nil, err
	}
	return receiveText(arrived[0])
}

// medianTime returns the nanoseconds of a typical step, which other load on the machine hardly moves.
func medianTime(count int, step func() error) (any, error) {
	times := make([]int64, count)
	for i := range times {
		start := time.Now()
		if err := step(); err != nil {
			return nil, err
		}
		times[i] = time.Since(start).Nanoseconds()
	}
	slices.Sort(times)
	return times[count/2], nil
}

// timeConnects times a socket, a connect and a close together.
func timeConnects(a []string) (any, error) {
	to := sockaddr(a[0])
	return medianTime(number(a[1]), func() error {
		fd := mustStream(to, 0)
		return errors.Join(unix.Connect(fd, to), abort(fd))
	})
}

// abort closes a connection at once, so that thousands of them do not use up the ports.
func abort(fd int) error {
	return errors.Join(unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}),
		unix.Close(fd))
}

// timeStream times the sending of a mebibyte.
func timeStream(a []string) (any, error) {
	conn, err := net.Dial("tcp", a[0])
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	block := make([]byte, 64<<10)
	return medianTime(number(a[1]), func() (err error) {
		for i := 0; i < 16 && err == nil; i++ {
			_, err = conn.Write(block)
		}
		return err
	})
}

// execWithoutGetfd starts a program under the refusals of Docker's default profile that matter to sockets.
func execWithoutGetfd(a []string) (any, error) {
	for _, call := range []int{unix.SYS_PIDFD_GETFD, unix.SYS_KCMP} {
		if _, err := disable([]string{strconv.Itoa(call), strconv.Itoa(int(unix.EPERM))}); err != nil {
			return nil, err
		}
	}
	return nil, unix.Exec(a[0], a, os.Environ())
}

// sendLine sends a line to a Unix socket, and returns all that comes back.
func sendLine(a []string) (any, error) {
	conn, err := net.Dial("unix", a[0])
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, a[1]+"\n"); err != nil {
		return nil, err
	}
	reply, err := io.ReadAll(conn)
	return string(reply), err
}

// isInPrivateNetwork says that an earlier step has found the network to be this process's own.
var isInPrivateNetwork bool

// privateNetwork furnishes new network and mount namespaces: the files of DIR replace
// those of /etc, and loopback comes up with every port free to bind.
func privateNetwork(a []string) (any, error) {
	if interfaces, err := net.Interfaces(); err != nil || interfaces[0].Flags&net.FlagUp != 0 {
		fatal("private-network needs namespaces of its own")
	}
	isInPrivateNetwork = true
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, err
	}
	for _, name := range []string{"hosts", "resolv.conf", "nsswitch.conf"} {
		err := unix.Mount(a[0]+"/"+name, "/etc/"+name, "", unix.MS_BIND, "")
		if err != nil && (err != unix.ENOENT || name != "nsswitch.conf") {
			fatal("cannot replace /etc/" + name + ": " + err.Error())
		}
	}
	// glibc would ask the machine's cache daemon first.
	if err := unix.Mount("none", "/var/run/nscd", "tmpfs", 0, ""); err != nil && err != unix.ENOENT {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	loopback, _ := unix.NewIfreq("lo")
	loopback.SetUint16(unix.IFF_UP)
	return nil, errors.Join(unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, loopback),
		os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0),
		dropLentCapabilities())
}

// addAddress gives the loopback of a private network another address, which any user can do there.
func addAddress(a []string) (any, error) {
	if !isInPrivateNetwork {
		fatal("add-address needs a private network")
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	request, _ := unix.NewIfreq("lo:1")
	return nil, errors.Join(err, request.SetInet4Addr(netip.MustParseAddr(a[0]).AsSlice()),
		unix.IoctlIfreq(socket, unix.SIOCSIFADDR, request))
}

// addInterface gives a private network a second interface, which lasts as long as this process. It needs root.
func addInterface(a []string) (any, error) {
	interfaces, err := net.Interfaces()
	isUp := func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 }
	if err != nil || slices.ContainsFunc(interfaces[1:], isUp) {
		fatal("add-interface needs a private network")
	}
	device, deviceErr := unix.Open("/dev/net/tun", unix.O_RDWR, 0) // left open for the next program
	socket, socketErr := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	request, _ := unix.NewIfreq("outward")
	request.SetUint16(unix.IFF_TUN)
	err = errors.Join(deviceErr, socketErr, unix.IoctlIfreq(device, unix.TUNSETIFF, request),
		request.SetInet4Addr(netip.MustParseAddr(a[0]).AsSlice()), unix.IoctlIfreq(socket, unix.SIOCSIFADDR, request))
	request.SetUint16(unix.IFF_UP)
	return nil, cmp.Or(err, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}

// dropLentCapabilities leaves the next program those of its user alone.
func dropLentCapabilities() error {
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	return unix.Capset(&header, &sets[0])
}

// forward joins each client of a loopback port to a host, so that a test can make the session's connections. It returns
// that port's address.
func forward(a []string) (any, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	pour := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_, _ = to.Close(), from.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if host, err := net.Dial("tcp", a[0]); err != nil {
				client.Close()
			} else {
				go pour(host, client)
				go pour(client, host)
			}
		}
	}()
	return listener.Addr(), nil
}

// lookUpMany asks the session's resolver for distinct names, on one connection, and counts those that have an address.
func lookUpMany(a []string) (any, error) {
	conn, err := net.Dial("tcp", "127.77.0.0:53")
	if err != nil {
		return nil, err
	}
	go func() {
		for i := range number(a[1]) {
			query := []byte{0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0}
			for label := range strings.SplitSeq("n"+strconv.Itoa(i)+"."+a[0]+".", ".") {
				query = append(append(query, byte(len(label))), label...)
			}
			_, _ = conn.Write(slices.Concat([]byte{0, byte(len(query) + 4)}, query, []byte{0, 1, 0, 1}))
		}
	}()
	found, replies := 0, bufio.NewReader(conn)
	for range number(a[1]) {
		size, err := replies.Peek(2)
		if err != nil {
			return nil, err
		}
		reply := make([]byte, 2+int(size[0])<<8+int(size[1]))
		if _, err := io.ReadFull(replies, reply); err != nil {
			return nil, err
		}
		found += int(reply[9])
	}
	return found, nil
}
