package route

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
)

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Final marks the error of a dial or an open as one that waiting does not mend. Its text stays.
func Final(err error) error { return finalError{err} }

// IsFinal tells whether err was marked by [Final], or is a TLS handshake that either end turned down.
func IsFinal(err error) bool {
	_, marked := errors.AsType[finalError](err)
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	refused := slices.ContainsFunc(refusingAlerts, func(alert tls.AlertError) bool { return received(err, alert) })
	return marked || distrusted || refused
}

// handshakeFailure is also how TLS 1.2 demands a client's certificate.
const handshakeFailure tls.AlertError = 40

// refusingAlerts are the TLS alerts of RFC 8446 that object to a client's certificate or settings.
// The rest, such as internal_error, may pass.
var refusingAlerts = []tls.AlertError{
	handshakeFailure,
	42,  // bad_certificate
	43,  // unsupported_certificate
	44,  // certificate_revoked
	45,  // certificate_expired
	46,  // certificate_unknown
	48,  // unknown_ca
	49,  // access_denied
	51,  // decrypt_error: the signature does not fit the certificate
	70,  // protocol_version
	71,  // insufficient_security
	112, // unrecognized_name
	116, // certificate_required
	120, // no_application_protocol
}

// received tells whether err reports this alert from the peer. It goes by the text: crypto/tls does
// not export the type of such an error, and quic-go's is no dependency of this package.
func received(err error, alert tls.AlertError) bool {
	const firstCryptoError = 0x100 // RFC 9001, section 4.8
	overTCP := "remote error: " + alert.Error()
	overQUIC := fmt.Sprintf("CRYPTO_ERROR %#x (remote)", firstCryptoError+int(alert))
	return strings.Contains(err.Error(), overTCP) || strings.Contains(err.Error(), overQUIC)
}

// ExplainAlert names the usual cause of the one refusal that does not name its own.
func ExplainAlert(err error) error {
	if !received(err, handshakeFailure) {
		return err
	}
	return fmt.Errorf("%w: the server wants a client certificate, or shares no cipher with this client", err)
}
