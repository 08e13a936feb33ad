package message

import (
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	// MaxRefusedErrors is how many unreadable errors get a refusal, which is an error itself. So two
	// peers that cannot read each other's soon fall silent.
	MaxRefusedErrors = 4
	// RefusalsPerSecond bounds a client's refusals. Unlike a server, it does not stop reading while its replies pile up.
	RefusalsPerSecond = 32
)

// RefusalQuota bounds the refusals of a connection, or of a client's session. Its owner guards it.
type RefusalQuota struct {
	errors  int
	left    int
	renewAt time.Time
}

// Take reports whether refuser may refuse one more packet, of type t.
func (q *RefusalQuota) Take(refuser gen.RuntimeRole, t gen.MessageType) bool {
	if t == gen.MessageError || t == gen.MessageErrorRecoverable {
		if q.errors == MaxRefusedErrors {
			return false
		}
		q.errors++
	}
	if refuser == gen.RoleServer {
		return true // any packet may be a question, whose sender waits
	}
	if now := time.Now(); !now.Before(q.renewAt) {
		q.renewAt, q.left = now.Add(time.Second), RefusalsPerSecond
	}
	if q.left == 0 {
		return false
	}
	q.left--
	return true
}
