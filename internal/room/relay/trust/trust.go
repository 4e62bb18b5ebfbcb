// Package trust makes the certificates by which a session accepts the relay, and gathers the root certificates by which
// the relay accepts a host.
package trust

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"net/netip"
	"time"
)

// lifetime outlasts any session, and is within what macOS accepts.
const lifetime = 365 * 24 * time.Hour

// Issue makes an authority that is limited to some hosts, and a certificate for each. The authority's key is then
// dropped, so nothing else can be signed. It returns the authority in DER.
func Issue(hosts []string) (authority []byte, leaves map[string]*tls.Certificate, err error) {
	ca := template("contain session")
	ca.IsCA, ca.MaxPathLenZero, ca.PermittedDNSDomainsCritical = true, true, true
	ca.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageCRLSign
	for _, host := range hosts {
		if addr, err := netip.ParseAddr(host); err == nil {
			only := &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(addr.BitLen(), addr.BitLen())}
			ca.PermittedIPRanges = append(ca.PermittedIPRanges, only)
		} else {
			ca.PermittedDNSDomains = append(ca.PermittedDNSDomains, host)
		}
	}
	// A kind of name that has no constraint is permitted.
	if ca.PermittedDNSDomains == nil {
		ca.PermittedDNSDomains = []string{"invalid"}
	} else if ca.PermittedIPRanges == nil {
		allIPv4 := &net.IPNet{IP: make(net.IP, 4), Mask: make(net.IPMask, 4)}
		ca.ExcludedIPRanges = []*net.IPNet{allIPv4, {IP: net.IPv6zero, Mask: make(net.IPMask, 16)}}
	}
	signer, err := sign(ca, nil)
	leaves = map[string]*tls.Certificate{}
	for i := 0; err == nil && i < len(hosts); i++ {
		leaf := template("contain relay")
		leaf.KeyUsage, leaf.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		if ip := net.ParseIP(hosts[i]); ip != nil {
			leaf.IPAddresses = []net.IP{ip}
		} else {
			leaf.DNSNames = hosts[i : i+1]
		}
		leaves[hosts[i]], err = sign(leaf, signer)
	}
	if err != nil {
		return nil, nil, err
	}
	return signer.Leaf.Raw, leaves, nil
}

// template has no common name, which some verifiers would check against the constraints.
func template(organization string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{organization}, SerialNumber: rand.Text()},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(lifetime), BasicConstraintsValid: true,
	}
}

// sign gives a certificate a new key. With no signer, the certificate is self-signed.
func sign(c *x509.Certificate, signer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	signer = cmp.Or(signer, &tls.Certificate{Leaf: c, PrivateKey: key})
	der, err := x509.CreateCertificate(rand.Reader, c, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return nil, err
	}
	c, err = x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: c}, err
}
