package trust

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAuthorityIsLimitedToItsHosts(t *testing.T) {
	for _, hosts := range [][]string{{"api.test"}, {"192.0.2.1"}, {"api.test", "::1"}} {
		der, leaves, err := Issue(hosts)
		require.NoError(t, err)
		ca, err := x509.ParseCertificate(der)
		require.NoError(t, err)
		roots := x509.NewCertPool()
		roots.AddCert(ca)
		for _, host := range hosts {
			_, err := leaves[host].Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots})
			require.NoError(t, err)
			assert.Len(t, append(leaves[host].Leaf.DNSNames, make([]string, len(leaves[host].Leaf.IPAddresses))...), 1)
		}
		assert.True(t, ca.PermittedDNSDomainsCritical)
		assert.Subset(t, append(hosts, "invalid"), ca.PermittedDNSDomains)
		assert.NotEmpty(t, ca.PermittedDNSDomains)
		assert.NotEmpty(t, append(ca.PermittedIPRanges, ca.ExcludedIPRanges...))
	}
}

func TestBundleTakesNoKey(t *testing.T) {
	company, _, err := Issue([]string{"company.test"})
	require.NoError(t, err)
	dir := t.TempDir()
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("decoy")})
	require.NoError(t, os.WriteFile(dir+"/both", append(key, encode([][]byte{company})...), 0o600))
	named := NamedIn([]string{nodeVariable + "=" + dir + "/both", "PIP_CERT=" + dir})
	require.NoError(t, named.Write(dir, []byte("session")))
	for _, file := range []string{allFile, extraFile} {
		text, err := os.ReadFile(dir + file)
		require.NoError(t, err)
		assert.NotContains(t, string(text), "KEY-----")
		assert.Subset(t, read([]string{dir + file}), [][]byte{company, []byte("session")})
	}
}
