package clientfuzz

import (
	"github.com/leanovate/gopter"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

// maxSequence is the most random packets in a case.
const maxSequence = 5

// draw makes a case of random messages, mostly valid, ahead of the result. It can only show a crash or a hang.
func draw(parameters *gopter.GenParameters) fuzz.Case {
	types, random := asideTypes(), parameters.Rng
	var packets []rawpacket.Packet
	for range 1 + random.Intn(maxSequence) {
		t := types[random.Intn(len(types))]
		generator := gentest.Packets(t)
		if random.Intn(maxSequence) == 0 {
			generator = gentest.BadPackets(t)
		}
		drawn, _ := generator(parameters).Retrieve()
		packets = append(packets, addressed(drawn.(gentest.Packet).Data))
	}
	c := play(ruleRandom, fuzz.Survive, fuzz.AfterSubmit, append(packets, result(trueText))...)
	c.Message = gen.MessageResultPush.String()
	return fuzz.Case(c)
}
