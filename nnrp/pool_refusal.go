package nnrp

import (
	"errors"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/route"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// lasting tells whether a failed dial or open would fail again until somebody changes a setting.
func (e *poolEndpoint) lasting(err error) bool {
	if refusal, ok := errors.AsType[*RefusedError](err); ok {
		return refusal.Code != gen.SessionErrorLimitReached
	}
	routes, ok := errors.AsType[*RouteError](err)
	if !ok {
		return route.IsFinal(err)
	}
	// The route that has worked decides. Before one has, a refusal says more than the silence of
	// the others, on which the server may never have listened.
	for _, c := range routes.Candidates {
		decides := e.carrier == c.Transport || e.carrier == gen.TransportUnspecified
		if decides && c.dialled() && refusesForGood(c.Err) {
			return true
		}
	}
	return !slices.ContainsFunc(routes.Candidates, Candidate.dialled)
}

// refusesForGood tells whether a dial reached a peer that will never take this client as it is.
func refusesForGood(err error) bool {
	if refusal, ok := errors.AsType[*PeerError](err); ok {
		return slices.Contains(clientFaults, refusal.Code)
	}
	otherProtocol := errors.Is(err, ErrProtocol) // such as HTTP, or TLS at one end only
	return otherProtocol || route.IsFinal(err)
}

// clientFaults are the answers to a hello that blame the client, and not the server's load or state.
var clientFaults = []gen.ErrorCode{
	gen.ErrorUnsupportedVersion, gen.ErrorAuthFailed, gen.ErrorMalformedHeader, gen.ErrorMalformedBody, gen.ErrorUnsupportedCapability,
}
