//go:build gpu

package cuda

import (
	"fmt"
	"hash/crc32"
	"runtime"
	"testing"

	"colep/circuit"
	"colep/internal/device"
	"colep/internal/network/plan"
	"colep/internal/network/plantest"
)

// TestResultsBelongToTheRevision guards the promise that one engine is one
// function. It says nothing about correctness. If results change on purpose,
// record the new checksums, and if those of fp16 are among them raise its revision.
//
// The checksums are the stand-in driver's. It shows every change of order or
// rounding in the source, but a card's tensor cores and functions round otherwise.
func TestResultsBelongToTheRevision(t *testing.T) {
	if !onStandIn() || runtime.GOARCH != "amd64" {
		t.Skip("the checksums are those of the stand-in driver on amd64")
	}
	recorded := map[string]uint32{
		"cuda/general/fp32/r1":  0xc89755bc,
		"cuda/general/fp16/r2":  0xa98f6265,
		"cuda/resident/fp16/r2": 0x752be051,
	}
	job := classJob(smallCNN(), signCNN(24), plantest.ResNet(8, plantest.Padded, 1), bottleneckResNet(32, 1, 1))
	job.Scores = []device.Score{{Kind: device.APS, Penalty: 0.1, FreeRanks: 2}, {Circuit: sharpening(job.Classes)}}
	images, draws := someImages(1, job.Image), device.Draws{From: 5, To: 6}
	for _, options := range []device.Options{{Precision: "fp32"}, {Kernels: "general"}, {Kernels: "resident"}} {
		g := open(t, options)
		s, statistics := newSampler(t, g, job), job.NewStatistics(1)
		logits, err := s.Logits(someNoise, images, draws)
		if err == nil {
			err = s.Reduce(logits, images, draws, statistics)
		}
		if err != nil {
			t.Fatal(err)
		}
		got := crc32.ChecksumIEEE(fmt.Append(nil, logits, statistics[0].Sums, statistics[0].Squares))
		if want := recorded[g.Engine().String()]; got != want {
			t.Errorf("%v gives the checksum %#x, and %#x is recorded", g.Engine(), got, want)
		}
	}
}

// A window's terms are summed a slice of the channels at a time. So the choice of
// slices belongs to the revision too, also for layers too large to run here.
func TestSlicesBelongToTheRevision(t *testing.T) {
	var shifts []int
	for _, side := range []int{7, 14, 32, 56} {
		for _, channels := range []int{16, 48, 64, 128, 512} {
			for _, w := range []plan.Window{plan.Square(3, 1, 1), plan.Square(3, 2, 1), plan.Square(5, 1, 2), plan.Square(2, 2, 0)} {
				in := plan.Shape{H: side, W: side, C: channels}
				shifts = append(shifts, chooseTile(&layer{in: in, out: w.Over(in, w.PadTop, w.PadLeft, channels), window: w}, false).chunkShift)
			}
		}
	}
	if got := crc32.ChecksumIEEE(fmt.Append(nil, device.Revision("fp16"), shifts)); got != 0x2103524e {
		t.Errorf("revision %d chooses the slices %v, whose checksum is %#x", device.Revision("fp16"), shifts, got)
	}
}

// sharpening squares and renormalises the classes, with every kind of instruction.
func sharpening(classes int) *circuit.Program {
	p := &circuit.Program{Leaves: classes, Registers: 2 * classes}
	emit := func(op circuit.Op, terms ...circuit.Term) int32 {
		p.Instructions = append(p.Instructions, circuit.Instruction{Op: op, Out: int32(p.Registers), Terms: terms})
		p.Registers++
		return int32(p.Registers - 1)
	}
	var squares []circuit.Term
	for class := range int32(classes) {
		log := emit(circuit.Log, circuit.Term{Register: class, Coefficient: 1})
		squares = append(squares, circuit.Term{Register: emit(circuit.Linear, circuit.Term{Register: log, Coefficient: 2})})
	}
	total := circuit.Term{Register: emit(circuit.LogSumExp, squares...), Coefficient: -1}
	for _, square := range squares {
		share := emit(circuit.Linear, circuit.Term{Register: square.Register, Coefficient: 1}, total)
		p.Outputs = append(p.Outputs, emit(circuit.Exp, circuit.Term{Register: share, Coefficient: 1}))
	}
	return p
}
