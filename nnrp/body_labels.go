package nnrp

import (
	"errors"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Labels is string metadata, such as a tenant or a request id. It is an [Extension] that any peer may
// skip. Keys are not empty, keys and values are UTF-8, and all of them together take up to 64 KiB.
//
// Labels are this SDK's own: the specification has nothing like them, so other servers need not read them.
type Labels map[string]string

// SetLabel attaches one label and keeps the others, as [Request.SetExtension] does with extensions.
func (r *Request) SetLabel(key, value string) error {
	labels, err := r.Labels()
	if err != nil {
		return err
	}
	labels[key] = value
	return r.SetExtension(labels)
}

// Labels returns a copy of the request's labels, which is empty if it has none.
func (r Request) Labels() (Labels, error) {
	labels := Labels{}
	if err := r.Extension(&labels); err != nil && !errors.Is(err, ErrNotInBody) {
		return nil, err
	}
	return labels, nil
}

// ExtensionType implements [Extension].
func (Labels) ExtensionType() uint16 { return uint16(gen.ExtensionLabels) }

// ExtensionCritical implements [Extension].
func (Labels) ExtensionCritical() bool { return false }

// AppendBinary implements [Extension].
func (l Labels) AppendBinary(b []byte) ([]byte, error) { return body.AppendLabels(b, l) }

// UnmarshalBinary implements [ExtensionTarget].
func (l *Labels) UnmarshalBinary(data []byte) (err error) {
	*l, err = body.ReadLabels(data)
	return err
}
