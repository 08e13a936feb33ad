package codec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

func TestEachKindOfRuleCitesItsOwnDeclaration(t *testing.T) {
	for rule, want := range map[string]string{
		"reserved_22":         "design/v1-preview3 §7.1A", // the struct's
		"tail_length":         "design/v1-preview3 §7.1A",
		"session_flags_known": "design/v1-preview3 §7.1B", // the enum's
		"resume_allowed":      "",
	} {
		assert.Equal(t, want, gentest.PacketSpec(gen.MessageSessionOpen, rule), rule)
	}
	assert.Equal(t, "design/v1-preview2 §6.1.1", gentest.PacketSpec(gen.MessageFlowUpdate, "retry_flagged"))
	assert.Equal(t, "design/v1-preview2 §6.1", gentest.PacketSpec(gen.MessageResultHint, "sender"))
	assert.Equal(t, "design/v1-preview2 §6.1.2", gentest.PacketSpec(gen.MessageResultHint, "tail_length"))
	assert.Empty(t, gentest.PacketSpec(gen.MessagePing, "tail_length"))
	assert.Empty(t, gentest.PacketSpec(gen.MessageRetryAfter, "flags_known"), "a mask is no enum")
	assert.Equal(t, "design/v1-preview1 §8", gentest.Spec(gen.LayoutOf("Header"), "type_known"))
}
