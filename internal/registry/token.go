package registry

import (
	"crypto/rand"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// TokenSize is the length of a resume token.
const TokenSize = 24

// newToken is 17 random bytes behind what the session asked for. A stored ticket has no other place
// for that. The server never reads it back, so a client gains nothing by changing it.
func newToken(open gen.SessionOpenMetadata) []byte {
	prefix := gen.GoTokenPrefix{Mark: gen.GoPeerMark, MaxInFlightOperations: open.MaxInFlightOperations, PriorityClass: open.PriorityClass}
	token, _ := prefix.MarshalBinary() // the open was valid
	secret := make([]byte, TokenSize-len(token))
	rand.Read(secret)
	return append(token, secret...)
}

// Recall sets in open what a Go server's token says of its session. Any other token changes nothing.
func Recall(token []byte, open *gen.SessionOpenMetadata) {
	var prefix gen.GoTokenPrefix
	if len(token) != TokenSize || prefix.UnmarshalBinary(token[:gen.GoTokenPrefixSize]) != nil || prefix.Mark != gen.GoPeerMark {
		return
	}
	open.MaxInFlightOperations, open.PriorityClass = prefix.MaxInFlightOperations, prefix.PriorityClass
}
