package testenv

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificate makes a self-signed one for a server or a client with one name or address. It returns its PEM file and its key's.
func Certificate(t testing.TB, host string) (certificate, key string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	Must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: rand.Text()}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), DNSNames: []string{host}, IsCA: true, BasicConstraintsValid: true}
	if address := net.ParseIP(host); address != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{address}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	Must(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(private)
	dir := t.TempDir()
	certificate, key = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	Must(t, errors.Join(err, os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o600),
		os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}), 0o600)))
	return certificate, key
}
