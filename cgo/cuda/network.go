//go:build gpu

package cuda

import (
	"fmt"

	"colep/internal/device"
	"colep/internal/network/plan"
)

// loaded is what a builder has put on a card.
type loaded struct {
	gpu       *gpu
	constants constants
	closed    bool
}

// load runs build, and keeps its uploads.
func (l *loaded) load(g *gpu, half bool, build func(b *builder)) error {
	return g.do(func() error {
		b := &builder{gpu: g, half: half}
		build(b)
		l.gpu, l.constants = g, b.constants
		return b.finish()
	})
}

func (l *loaded) do(work func() error) error {
	if l.closed {
		return fmt.Errorf("the network or sampler cannot run: %w", errClosed)
	}
	return l.gpu.do(work)
}

func (l *loaded) Close() error {
	if l.closed || l.gpu.closed {
		return nil
	}
	l.closed = true
	return l.gpu.do(l.constants.free)
}

// network runs one plan in float32, on tensors from the host.
type network struct {
	loaded
	program *program
	inputs  []*tensor
	output  *tensor
}

func (g *gpu) Load(p *plan.Plan) (device.Network, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	n := &network{output: dense(p.Shapes[p.Output])}
	err := n.load(g, false, func(b *builder) {
		m := b.newModel(p)
		for _, value := range p.Inputs {
			input := m.tensors[value]
			if input.pitch != input.C {
				input = dense(input.Shape)
				b.place(input, m.tensors[value], 0)
			}
			n.inputs = append(n.inputs, input)
		}
		b.lower(m)
		b.place(m.tensors[p.Output], n.output, 0)
		n.program = b.program(n.output, n.inputs...)
	})
	if err != nil {
		return nil, err
	}
	return n, nil
}

func (n *network) Forward(inputs ...[]float32) ([]float32, error) {
	if len(inputs) != len(n.inputs) {
		return nil, fmt.Errorf("the network takes %d inputs, not %d", len(n.inputs), len(inputs))
	}
	p := pass{program: n.program, samples: len(inputs[0]) / n.inputs[0].Size()}
	for i, t := range n.inputs {
		if len(inputs[i]) != p.samples*t.Size() {
			return nil, fmt.Errorf("input %d has %d values, which is not %d samples of %v", i, len(inputs[i]), p.samples, t.Shape)
		}
		p.inputs = append(p.inputs, transfer{t, inputs[i]})
	}
	p.output = &transfer{n.output, make([]float32, p.samples*n.output.Size())}
	if err := n.do(func() error { return n.gpu.run(p) }); err != nil {
		return nil, err
	}
	return p.output.host, nil
}
