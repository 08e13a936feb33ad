//go:build released

package peer

import (
	"context"
	"errors"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

func TestInputForTheReleaseFailsAtOnceAndHarmsNothing(t *testing.T) {
	request := order{Do: report}.request()
	input := reflect.ValueOf(&request).Elem().FieldByName("Input")
	if !input.IsValid() {
		t.Skip("only the newer build has input, and its server is the release")
	}
	input.Set(reflect.ValueOf(func(context.Context, func([]byte) error) error {
		t.Error("the input was used")
		return nil
	}))
	r := start(t, settings{})
	for _, caller := range []nnrp.Caller{r.session(), r.pool()} {
		_, err := caller.Submit(r.ctx, request)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorIs(t, err, nnrp.ErrNotSent)
		r.call(caller, order{Do: report}.request())
	}
}
