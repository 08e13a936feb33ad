package serial_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/serial"
)

func TestTasksRunInOrderAndWeighUntilDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q serial.Queue
		var ran []int
		step := make(chan struct{})
		for i := range 3 {
			require.Equal(t, 10*(i+1), q.Add(10, func() {
				<-step
				ran = append(ran, i)
			}))
		}
		lighter := q.Below(10)
		step <- struct{}{}
		synctest.Wait()
		select {
		case <-lighter:
			t.Fatal("two tasks weigh more than 10")
		default:
		}
		step <- struct{}{}
		<-lighter
		require.False(t, q.Idle())
		close(step)
		synctest.Wait()
		assert.True(t, q.Idle())
		assert.Equal(t, []int{0, 1, 2}, ran)
	})
}
