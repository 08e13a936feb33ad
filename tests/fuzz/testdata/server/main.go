// Command server echoes on loopback until its standard input closes. It builds only with the mutants of package gen.
//
// It prints its address. Then it turns on the mutant of each id that it reads, and prints on one line the messages for
// which that mutant changes the verdict on some packet from a client.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"slices"
	"strings"

	"github.com/leanovate/gopter"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

// drawsPerMessage is how many random valid packets of each message are judged, and how many broken ones.
const drawsPerMessage = 300

// witnesses are packets of one message with their true verdicts. They are many more than the fuzzer sends, and only
// some come from the same edges, so that they can show a mutant which it misses.
type witnesses struct {
	name    string
	packets []witness
	reached []int // the mutants that judging them runs
}

type witness struct {
	header, meta, body []byte
	verdict
}

// verdict is that of the generated validators, and that of the server's whole check, which may refuse for a second reason.
type verdict struct{ byValidators, byServer, panicked bool }

func (w witness) judge() (v verdict) {
	defer func() { v.panicked = recover() != nil }()
	p := wire.Packet{Meta: w.meta, Body: w.body}
	rule := rawpacket.RuleOf(p.Header.UnmarshalBinary(w.header))
	// The server's reader leaves the type and the flags to the check of the message.
	if rule != "" && rule != "type_known" && rule != "flags_known" {
		return v
	}
	if rule == "" {
		_, err := gen.CheckMessage(&p.Header, p.Meta, p.Body)
		v.byValidators = err == nil
	}
	_, err := message.CheckInbound(&p, gen.RoleClient)
	v.byServer = err == nil
	return v
}

func (w witness) isMisjudged() bool {
	v := w.judge()
	return v.panicked || v.byValidators != w.byValidators && v.byServer != w.byServer
}

func newWitnesses(name string, packets []rawpacket.Packet) witnesses {
	all := witnesses{name: name}
	for _, p := range packets {
		all.packets = append(all.packets, witness{header: p[:gen.HeaderSize], meta: p.Meta(), body: p.Body()})
	}
	all.reached = gen.MutantsReachedBy(func() {
		for i := range all.packets {
			all.packets[i].verdict = all.packets[i].judge()
		}
	})
	return all
}

// everyByte returns p with each byte in a range set to each value.
func everyByte(p rawpacket.Packet, from, to int) (packets []rawpacket.Packet) {
	for at := from; at < to; at++ {
		for value := range 256 {
			changed := slices.Clone(p)
			changed[at] = byte(value)
			packets = append(packets, changed)
		}
	}
	return packets
}

func packetsOf(t gen.MessageType) (packets []rawpacket.Packet) {
	parameters := gopter.DefaultGenParameters().CloneWithSeed(2)
	for range drawsPerMessage {
		for _, generator := range []gopter.Gen{gentest.Packets(t), gentest.BadPackets(t)} {
			drawn, _ := generator(parameters).Retrieve()
			packets = append(packets, drawn.(gentest.Packet).Data)
		}
	}
	for edge := range gentest.PacketEdges(t) {
		packets = append(packets, edge.Data)
	}
	example := gentest.PacketSeeds(t)[0]
	return append(packets, everyByte(example.Data, gen.HeaderSize, gen.HeaderSize+len(example.Meta))...)
}

func main() {
	var all []witnesses
	for _, t := range gen.MessageTypes() {
		if t.Info().FromClient {
			all = append(all, newWitnesses(t.String(), packetsOf(t)))
		}
	}
	// Only the header's constants, type and flags have rules, and they come first.
	lengths := rawpacket.Field(rawpacket.HeaderLayout, "meta_len")
	headers := everyByte(gentest.PacketSeeds(gen.MessageSessionOpen)[0].Data, 0, lengths.Offset)
	header := newWitnesses("Header", slices.DeleteFunc(headers, func(p rawpacket.Packet) bool { return p.Type().Known() && p.Type() != gen.MessageSessionOpen }))
	all = slices.Insert(all, 0, header)

	echo := func(ctx context.Context, op *nnrp.Operation) error { return op.Reply(ctx, op.Body()) }
	addresses, err := nnrp.NewServer(nnrp.HandlerFunc(echo), nnrp.WithLogger(slog.New(slog.DiscardHandler))).Listen("tcp://127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(addresses[0])
	for {
		var id int
		if _, err := fmt.Scan(&id); err != nil {
			return
		}
		gen.SwitchMutant(id)
		var names []string
		for _, w := range all {
			if _, reaches := slices.BinarySearch(w.reached, id); reaches && slices.ContainsFunc(w.packets, witness.isMisjudged) {
				names = append(names, w.name)
			}
		}
		fmt.Println(strings.Join(names, " "))
	}
}
