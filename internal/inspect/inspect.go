// Package inspect shows tests the counters that the public API does not.
package inspect

// AtRest names each counter of a *nnrp.Server, *nnrp.Client or *nnrp.Session that is not zero, or returns
// nil. All are zero a few seconds after the last call has ended. Package nnrp sets it.
var AtRest func(subject any) error
