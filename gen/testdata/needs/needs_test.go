package wire

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func TestMessages(t *testing.T) {
	dry, plain := Brush{Finish: FinishDry | FinishGloss}, Pigment{}
	for _, test := range []struct {
		want   string
		header Header
		meta   Metadata
		body   [][]byte
	}{
		{"", Header{Type: MessagePaint}, Brush{Color: ColorGreen, Finish: FinishDry}, nil},
		{"paint.blue", Header{Type: MessagePaint}, Brush{Color: ColorBlue}, nil},
		{"paint.gloss", Header{Type: MessagePaint}, dry, nil},
		{"paint.gloss", Header{Type: MessagePaint}, Brush{Finish: FinishGloss, Tilt: -1}, nil},
		{"paint.stop", Header{Type: MessageStop}, NoMetadata{}, nil},
		{"paint.stop paint.lanes", Header{Type: MessageStop, Lane: 1}, NoMetadata{}, nil},
		{"paint.exact", Header{Type: MessageMix}, Recipe{Digest: [20]byte{19: 1}}, nil},
		{"paint.exact paint.bulk", Header{Type: MessageMix}, Recipe{Digest: [20]byte{1}, PigmentCount: 2, LabelBytes: 1},
			[][]byte{{1}, encode(t, plain), encode(t, Pigment{Opaque: true})}},
		{"paint.bulk paint.exact", Header{Type: MessageMix}, Recipe{Digest: [20]byte{1}, Litres: math.Copysign(0, -1)}, nil},
	} {
		meta, kind := encode(t, test.meta), test.header.Type
		got := kind.AppendNeeds(nil, &test.header, meta, test.body...)
		if strings.Join(got, " ") != test.want {
			t.Errorf("%v %+v needs %q, want %q", kind, test.meta, got, test.want)
		}
		for _, token := range got {
			if !slices.Contains(kind.Info().MayNeed, token) {
				t.Errorf("%v needs %s, which is not in its MayNeed", kind, token)
			}
		}
		body := slices.Concat(test.body...)
		allocations := testing.AllocsPerRun(10, func() {
			var tokens [4]string
			header := test.header
			kind.AppendNeeds(tokens[:0], &header, meta, body)
		})
		if allocations != 0 {
			t.Errorf("%v allocates %v times", kind, allocations)
		}
	}
}

func encode(t *testing.T, value interface{ AppendBinary([]byte) ([]byte, error) }) []byte {
	data, err := value.AppendBinary(nil)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestExtension(t *testing.T) {
	full := Swatch{Finish: FinishGloss, Name: []byte("a"), Pigments: []Pigment{{}, {Hue: ColorBlue}}}
	for want, x := range map[string]Swatch{"paint.exact": {}, "paint.exact paint.gloss paint.lanes paint.blue": full} {
		if got := strings.Join(x.AppendNeeds(nil), " "); got != want {
			t.Errorf("%+v needs %q, want %q", x, got, want)
		}
	}
}

func TestTables(t *testing.T) {
	if got := strings.Join(CapabilityTokens(), " "); got != "paint.blue paint.bulk paint.exact paint.gloss paint.lanes paint.stop" {
		t.Errorf("the tokens are %s", got)
	}
	if stop, paint := MessageStop.Info().Needs, MessagePaint.Info().Needs; stop != CapabilityPaintStop || paint != "" {
		t.Errorf("STOP needs %q, and PAINT %q", stop, paint)
	}
}
