package nnrp

import (
	"cmp"
	"errors"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Errors of the builders and views of bodies, to test for with [errors.Is].
var (
	// ErrBareBody reports a body that is plain bytes, with no structure to view. Use it as it is.
	ErrBareBody = body.ErrBare
	// ErrInvalidBody reports a structured body, or a builder's input, that breaks the layout's rules.
	ErrInvalidBody = body.ErrInvalid
	// ErrNotInBody reports a sound body that lacks what was asked for, such as a tensor.
	ErrNotInBody = errors.New("not in the body")
)

// References returns the cached objects that the request uses in place of inline ones.
func (r Request) References() ([]gen.ObjectReferenceBlock, error) { return r.references(r.regions()) }

// anyReferences ignores critical extensions, since a server looks up references before any handler
// can say which it knows.
func (r Request) anyReferences() ([]gen.ObjectReferenceBlock, error) {
	return r.references(body.Split(r.Body))
}

func (r Request) references(regions body.Regions, err error) ([]gen.ObjectReferenceBlock, error) {
	if err != nil {
		return nil, err
	}
	references, err := regions.References()
	if err != nil {
		return nil, err
	}
	if err := body.CheckReferenceMask(references, r.Metadata.ObjectRefMask); err != nil {
		return nil, err
	}
	return references, nil
}

// References returns the cached objects that the result uses in place of inline ones.
func (r Result) References() ([]gen.ObjectReferenceBlock, error) {
	regions, err := r.regions()
	if err != nil {
		return nil, err
	}
	return regions.References()
}

// regions gives the cause of a result that is no success, so that no view hides it.
func (r Result) regions() (body.Regions, error) {
	if err := r.Err(); err != nil {
		return body.Regions{}, err
	}
	regions, err := body.Split(r.Body())
	return regions, cmp.Or(err, refuseUnknown(regions.Extensions, r.known))
}

func (r Request) regions() (body.Regions, error) {
	whole := r.Body
	if len(r.BodyParts) > 0 {
		whole = r.parts().Join()
	}
	regions, err := body.Split(whole)
	return regions, cmp.Or(err, refuseUnknown(regions.Extensions, r.known), refuseUnknown(r.extensions, r.known))
}

func (r *Request) parts() body.Parts { return append(body.Parts{r.Body}, r.BodyParts...) }
