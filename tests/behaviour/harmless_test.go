package behaviour_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestADeadlineThatPassesBeforeRustPollsItFailsNoPoll(t *testing.T) {
	againstRust(t, func(r *rig) {
		session := r.open()
		r.hold(session, "deaf 400ms")
		late := text("late for its deadline")
		late.Deadline = time.Now().Add(100 * time.Millisecond)
		_, err := nnrp.Call(r.ctx, session, late)
		require.ErrorIs(r, err, nnrp.ErrExpired)
		r.works(session)
		require.Empty(r, r.rust.Events(rustpeer.PollFailed))
	})
}

func TestWhatWouldBlockARustSessionIsNotSent(t *testing.T) {
	againstRust(t, func(r *rig) {
		session := r.open()
		_, _, patched := session.Patch(r.ctx, gen.SessionPatchMetadata{}, nil)
		_, migrated := session.Migrate(r.ctx, gen.SessionMigrateMetadata{OldTransportID: gen.TransportTCP, NewTransportID: gen.TransportIPC})
		_, put := session.PutCache(r.ctx, gen.CachePutMetadata{ObjectKind: gen.CacheCameraBlock}, []byte("x"))
		for _, err := range []error{patched, migrated, put} {
			require.ErrorIs(r, err, errors.ErrUnsupported)
			require.ErrorIs(r, err, nnrp.ErrNotSent)
		}
		r.works(session)
		require.Empty(r, r.rust.Events(rustpeer.PollFailed))
	})
}

func TestPingHarmsNoSession(t *testing.T) {
	everywhere(t, func(r *rig) {
		session := r.open()
		err := session.Ping(r.ctx)
		if strings.HasPrefix(r.providers[0].Name(), "go/") {
			require.NoError(r, err)
		} else {
			require.ErrorIs(r, err, errors.ErrUnsupported)
			require.ErrorIs(r, err, nnrp.ErrNotSent)
		}
		r.works(session)
	})
}
