package ensemble

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/sirupsen/logrus"

	"colep/cgo/cpu"
	"colep/internal/device"
	"colep/internal/input/experiment"
	"colep/internal/input/npz"
	"colep/internal/models/readout"
	"colep/internal/network/plan"
)

// This file finds the heads whose columns are plainly probabilities. It sees no label,
// and of a network no image either.

func mayGiveProbabilities(head experiment.Head) bool {
	return head.GivenActivation == "" || head.GivenActivation == "none"
}

// evidence sums up the rows of one head's columns.
type evidence struct {
	head        int
	columns     []int
	rivals      bool // as logits, they would share a softmax
	least, most float32
	sumIsOff    float64 // from 1, at the most
}

func (e *evidence) add(row []float32) {
	least, most, sum := e.least, e.most, 0.0
	for _, column := range e.columns {
		least, most, sum = min(least, row[column]), max(most, row[column]), sum+float64(row[column])
	}
	if !math.IsNaN(sum) { // a softmax that is written out overflows on large inputs
		e.least, e.most, e.sumIsOff = least, most, max(e.sumIsOff, math.Abs(sum-1))
	}
}

func (e *evidence) refuted() bool { return e.least < -readout.Rounding || e.most > 1+readout.Rounding }

// plain asks more of rivals than to lie in [0, 1]. A sigmoid's logits there would always
// say yes, but a softmax's may lie anywhere, as cosine similarities do.
func (e *evidence) plain() bool {
	const sumRounding = 0.01 // of bfloat16
	return e.least < e.most && (!e.rivals || e.sumIsOff <= sumRounding || e.least < 0.1 && e.most > 0.9)
}

// probabilityHeads lists those heads, of the ones whose output has no known ending.
func (m *Model) probabilityHeads(heads []experiment.Head, threads int) (found []int, err error) {
	var open []*evidence
	for i, head := range heads {
		output := m.Find(head.Output)
		if output < 0 || m.Outputs[output].EndsIn != "" || !mayGiveProbabilities(head) {
			continue
		}
		e := &evidence{head: i, least: 1}
		for column := range m.Outputs[output].Width {
			if head.Columns == nil || slices.Contains(head.Columns, column) {
				e.columns = append(e.columns, m.Offset(output)+column)
			}
		}
		e.rivals, open = head.Activation == "softmax" && len(e.columns) > 1, append(open, e)
	}
	if len(open) == 0 || m.own != nil && endsInClassifier(m.own) {
		return nil, nil
	}
	err = m.eachOutputs(threads, func(rows []float32) bool {
		for row := range slices.Chunk(rows, m.Width()) {
			for _, e := range open {
				e.add(row)
			}
		}
		open = slices.DeleteFunc(open, (*evidence).refuted)
		return len(open) > 0
	})
	for _, e := range open {
		if e.plain() {
			found = append(found, e.head)
		}
	}
	if err == nil && slices.ContainsFunc(found, func(head int) bool { return heads[head].GivenActivation == "" }) {
		logrus.Infof("%s gives probabilities, and they are taken as such; if they are logits, set its activation", m.Name)
	}
	return found, err
}

// endsInClassifier spares most networks a trial: they end in a layer that weighs many
// features for and against.
func endsInClassifier(p *plan.Plan) bool {
	const many = 16
	last := p.Steps[len(p.Steps)-1]
	return last.Op == plan.Dense && last.Activation.Kind == plan.Identity && p.Shapes[last.In[0]].Size() >= many && slices.Min(last.Weights) < 0
}

// eachOutputs visits rows of outputs until it is told to stop: all those of a recording, or
// a network's on ever larger noise, which drives logits out of [0, 1].
func (m *Model) eachOutputs(threads int, visit func(rows []float32) bool) error {
	if array := m.recording; array != nil {
		rows := make([]float32, array.Shape[1]*array.Shape[2])
		for image := range array.Shape[0] {
			if err := npz.Read(array, image*len(rows), rows); err != nil || !visit(rows) {
				return err
			}
		}
		return nil
	}
	var network device.Network = m.network
	if m.own != nil {
		processor, err := cpu.Open(device.Options{Threads: threads})
		if err != nil {
			return err
		}
		defer processor.Close()
		if network, err = processor.Load(m.own); err != nil {
			return err
		}
		defer network.Close()
	}
	random, inputs := rand.New(rand.NewPCG(1, 1)), make([]float32, 8*m.image.Size())
	for _, spread := range []float64{0.25, 2, 32, 1024} {
		for i := range inputs {
			inputs[i] = float32(0.5 + spread*random.NormFloat64())
		}
		if rows, err := network.Forward(inputs); err != nil || !visit(rows) {
			return err
		}
	}
	return nil
}
