package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// tenant is one entry of the tenants' file.
type tenant struct {
	Name string `json:"name"`
	// Token is the secret that its clients give to nnrp.WithCredentials.
	Token string `json:"token"`
	// Concurrency bounds its requests in flight, over all its sessions.
	Concurrency int `json:"concurrency"`
	// MaxTokens bounds the output of one request. Zero means no bound.
	MaxTokens uint32 `json:"max_tokens"`

	running chan struct{}
}

// tenants are found by the hash of their token, so that a look-up's duration tells nothing of one.
type tenants map[[sha256.Size]byte]*tenant

func readTenants(file io.Reader) (tenants, error) {
	var list []tenant
	decoder := json.NewDecoder(file)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&list); err != nil {
		return nil, fmt.Errorf("reading the tenants: %w", err)
	}
	all := tenants{}
	for i, t := range list {
		key := sha256.Sum256([]byte(t.Token))
		if t.Name == "" || t.Token == "" || all[key] != nil || t.Concurrency < 1 {
			return nil, fmt.Errorf("tenant %d needs a name, a token of its own, and a concurrency of at least 1", i+1)
		}
		t.running = make(chan struct{}, t.Concurrency)
		all[key] = &t
	}
	return all, nil
}

type tenantKey struct{}

func tenantOf(ctx context.Context) *tenant { return ctx.Value(tenantKey{}).(*tenant) }

// accept admits a session with a known token, and shows its tenant to every handler.
func (all tenants) accept(_ context.Context, session *nnrp.ServerSession) error {
	t := all[sha256.Sum256(session.Credentials())]
	if t == nil {
		return errors.New("unknown token")
	}
	if session.Open().ProfileID != gen.ProfileToken { // that of the pool's sessions
		return &nnrp.RefusedError{Code: gen.SessionErrorProfileUnsupported, Diagnostic: "only the token profile is served"}
	}
	session.SetIdentity(t.Name)
	session.SetValue(tenantKey{}, t)
	return nil
}

// limitConcurrency turns away the requests that a tenant makes beyond its limit.
func limitConcurrency(next nnrp.Handler) nnrp.HandlerFunc {
	return func(ctx context.Context, op *nnrp.Operation) error {
		t := tenantOf(ctx)
		select {
		case t.running <- struct{}{}:
		default:
			return &nnrp.DropError{Reason: gen.DropBackpressure, Retryable: true, Diagnostic: "the tenant is at its limit"}
		}
		release := sync.OnceFunc(func() { <-t.running })
		defer release()
		// The place is free before the client hears of the end, and sends its next request.
		op.Intercept(func(ctx context.Context, m nnrp.Message, send nnrp.SendFunc) error {
			if _, terminal := m.Type.Terminal(); terminal {
				release()
			}
			return send(ctx, m)
		})
		return next.ServeNNRP(ctx, op)
	}
}
