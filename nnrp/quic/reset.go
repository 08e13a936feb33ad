package quic

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"

	"github.com/quic-go/quic-go"
)

// resetKey lets a restarted server tell its old clients at once that their connections are gone, with a
// stateless reset (RFC 9000, section 10.3). A client believes one only if the key is that of before.
//
// The host's name and the address go into the key because a fleet shares its certificate, and each
// server that has a key gives out the reset of any connection that it does not know (section 21.11).
func resetKey(config *tls.Config, local net.Addr) *quic.StatelessResetKey {
	host, _ := os.Hostname()
	mac := hmac.New(sha256.New, lastingSecret(config))
	fmt.Fprintf(mac, "nnrp quic stateless reset %q %v", host, local)
	return (*quic.StatelessResetKey)(mac.Sum(nil))
}

// lastingSecret returns what the next run of the server will know too, and the network does not.
func lastingSecret(config *tls.Config) []byte {
	for _, cert := range config.Certificates {
		if key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey); err == nil {
			return key
		}
	}
	// The key comes from a callback or stays in a device. Linux draws this id at random when it boots.
	if id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id"); len(id) > 0 {
		return id
	}
	return []byte(rand.Text())
}
