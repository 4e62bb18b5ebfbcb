package trust

import (
	"bytes"
	"crypto/sha1"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/contain/contain/internal/lib/environ"
)

const (
	// bundleVariables each name a file that replaces some tool's roots.
	bundleVariables = "SSL_CERT_FILE NIX_SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT " +
		"AWS_CA_BUNDLE CARGO_HTTP_CAINFO DENO_CERT GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"

	// nodeVariable names a file that adds to Node's roots. Every Node process parses the file, so it is kept short.
	nodeVariable  = "NODE_EXTRA_CA_CERTS"
	javaVariable  = "JAVA_TOOL_OPTIONS"
	systemBundles = "/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem " +
		"/etc/ssl/cert.pem"

	allFile, extraFile, javaFile = "/roots.pem", "/extra.pem", "/roots.jks"
	maxBundle                    = 16 << 20
)

// Named are the files of certificates that the user's variables name, such as a company's.
type Named struct{ Bundles, Node []string }

// NamedIn returns the files of certificates that an environment names.
func NamedIn(env []string) (n Named) {
	for _, variable := range env {
		name, file, _ := strings.Cut(variable, "=")
		if name == nodeVariable {
			n.Node = append(n.Node, file)
		} else if slices.Contains(strings.Fields(bundleVariables), name) {
			n.Bundles = append(n.Bundles, file)
		}
	}
	return n
}

// IsBundleVariable reports whether NAME=VALUE names a file of certificates.
func IsBundleVariable(variable string) bool {
	n := NamedIn([]string{variable})
	return n.Bundles != nil || n.Node != nil
}

// Pool returns the system's roots with the certificates in the named files.
func (n Named) Pool() *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	pool.AppendCertsFromPEM(encode(read(slices.Concat(n.Bundles, n.Node))))
	return pool
}

// Write fills a directory with the files that Point names. They hold the system's roots, the certificates in the named
// files and the session's authority.
func (n Named) Write(dir string, authority []byte) error {
	var system [][]byte
	for file := range strings.FieldsSeq(systemBundles) {
		if system = read([]string{file}); system != nil {
			break
		}
	}
	all := append(slices.Concat(system, read(slices.Concat(n.Bundles, n.Node))), authority)
	slices.SortFunc(all, bytes.Compare)
	all = slices.CompactFunc(all, bytes.Equal)
	return errors.Join(
		os.WriteFile(dir+allFile, encode(all), 0o444),
		os.WriteFile(dir+extraFile, encode(append(read(n.Node), authority)), 0o444),
		os.WriteFile(dir+javaFile, keyStore(all), 0o444))
}

// Point returns an environment in which tools trust the files in a directory.
func Point(env environ.List, dir string) environ.List {
	for name := range strings.FieldsSeq(bundleVariables) {
		env = env.With(name, dir+allFile)
	}
	options := `"-Djavax.net.ssl.trustStore=` + dir + javaFile + `"`
	if earlier, isSet := env.Lookup(javaVariable); isSet {
		options = strings.TrimSuffix(earlier, options) + " " + options
	}
	return env.With(javaVariable, options).With(nodeVariable, dir+extraFile)
}

// read returns only the certificates, since a file can hold a key too. A file that cannot be read adds no trust.
func read(files []string) (certificates [][]byte) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(files))) {
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > maxBundle {
			continue
		}
		text, _ := os.ReadFile(name)
		text = bytes.TrimPrefix(text, []byte("\ufeff"))
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "CERTIFICATE" {
				certificates = append(certificates, block.Bytes)
			}
		}
	}
	return certificates
}

func encode(certificates [][]byte) (text []byte) {
	for _, der := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return text
}

// keyStore writes Java's JKS format, since Java reads no PEM. Its checksum takes Java's default password.
func keyStore(certificates [][]byte) (store []byte) {
	const magic, version, trustedEntry = 0xfeedfeed, 2, 2
	number := func(n int) { store = binary.BigEndian.AppendUint32(store, uint32(n)) }
	text := func(s string) { store = append(binary.BigEndian.AppendUint16(store, uint16(len(s))), s...) }
	number(magic)
	number(version)
	number(len(certificates))
	for i, der := range certificates {
		number(trustedEntry)
		text(strconv.Itoa(i))
		store = binary.BigEndian.AppendUint64(store, uint64(time.Now().UnixMilli()))
		text("X.509")
		number(len(der))
		store = append(store, der...)
	}
	sum := sha1.Sum(append([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"), store...))
	return append(store, sum[:]...)
}
