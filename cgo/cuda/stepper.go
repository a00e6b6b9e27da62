//go:build gpu

package cuda

// #include "attack.h"
import "C"

import (
	"errors"
	"fmt"

	"colep/circuit"
	"colep/internal/device"
	"colep/internal/network/plan"
)

// In fp16 an image's largest derivative by a logit is halfScale, which leaves room
// both ways. A gradient whose root mean square then is under halfFaint may have
// lost digits on its way.
const halfScale, halfFaint = 128, 0x1p-10

// stepper is an attack's step at one precision. All of an image's draws go
// forward before any goes back, since the objective may read their mean.
type stepper struct {
	loaded    loaded
	job       *device.Job
	forward   *program   // from the noise to the leaves
	gradients []*program // from the derivatives to the sums over the draws

	means, objective, heads, descend *kernel

	attack      C.Attack // its addresses are those of the images in hand
	headColumns int
	tables      memory
	pinned      pinnedMemory
}

func newStepper(g *gpu, job *device.Job, objective device.Objective, half bool) (*stepper, error) {
	s := &stepper{job: job}
	err := s.loaded.load(g, half, func(b *builder) {
		s.describe(b, objective)
		s.means, s.objective = b.kernel("attack_means"), b.kernel("attack_objective")
		s.heads, s.descend = b.kernel("attack_heads"), b.kernel("attack_descend")
		s.addForward(b)
		for _, branch := range job.Branches() {
			s.addGradient(b, branch)
		}
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// describe uploads the heads and the objective.
func (s *stepper) describe(b *builder, objective device.Objective) {
	job := s.job
	heads, columns := b.headTables(job)
	s.headColumns = len(columns)
	s.attack = C.Attack{
		heads: upload(b, heads), columns: upload(b, columns), head_count: i32(len(heads)),
		width: i32(job.Width()), classes: i32(job.Classes), leaves: i32(job.Leaves), registers: i32(job.Leaves),
		size: i32(job.Image.Size()), of_means: flag(objective.OfMeans), scale: 1,
	}
	a := &s.attack
	if b.half {
		a.scale, a.faint = halfScale, halfFaint
	}
	if objective.Reasoner == nil {
		a.implied = upload(b, impliedTable(job, objective.Implied))
		return
	}
	tape := keepingAllResults(objective.Reasoner.Program())
	if tape.Leaves != job.Leaves || len(tape.Outputs) != job.Classes {
		b.fail(fmt.Errorf("the attack's circuit has %d leaves and %d classes, not the job's", tape.Leaves, len(tape.Outputs)))
	}
	a.instructions, a.terms = b.uploadCircuit(tape)
	a.outputs, a.instruction_count, a.registers = upload(b, tape.Outputs), i32(len(tape.Instructions)), i32(tape.Registers)
}

// impliedTable is Attack.implied, in which each class implies itself.
func impliedTable(job *device.Job, implied map[int][]bool) []int8 {
	table := make([]int8, job.Leaves*job.Classes)
	for class := range job.Classes {
		table[class*job.Classes+class] = 1
		for leaf, has := range implied {
			table[leaf*job.Classes+class] = int8(2*flag(has[class]) - 1)
		}
	}
	return table
}

// keepingAllResults gives each of a program's instructions a register of its own.
func keepingAllResults(p *circuit.Program) *circuit.Program {
	tape := &circuit.Program{Leaves: p.Leaves, Registers: 2 * p.Leaves}
	renamed := make([]int32, p.Registers)
	for i := range tape.Registers {
		renamed[i] = int32(i)
	}
	for _, in := range p.Instructions {
		own := circuit.Instruction{Op: in.Op, Out: int32(tape.Registers), Bias: in.Bias}
		for _, term := range in.Terms {
			own.Terms = append(own.Terms, circuit.Term{Register: renamed[term.Register], Coefficient: term.Coefficient})
		}
		renamed[in.Out] = own.Out
		tape.Instructions, tape.Registers = append(tape.Instructions, own), tape.Registers+1
	}
	for _, output := range p.Outputs {
		tape.Outputs = append(tape.Outputs, renamed[output])
	}
	return tape
}

// addTransfer adds one of the kernels between a tensor and the attack's tables.
func (s *stepper) addTransfer(b *builder, o operation, t *tensor, column int, threads func(on batch) int) {
	k := b.kernel(o.name)
	o.launch = func(on batch) error {
		return launch(on, k, threadsFor(threads(on)), &C.AttackBatchArguments{
			attack: s.attack, tensor: on.view(t), first_row: i32(on.first), samples: i32(on.samples), first_column: i32(column),
		})
	}
	b.add(o)
}

func (s *stepper) addForward(b *builder) {
	logits, done := dense(vector(s.job.Width())), dense(vector(1))
	b.addModels(s.job, logits)
	s.addTransfer(b, operation{name: "attack_leaves", reads: []*tensor{logits}, writes: []*tensor{done}}, logits, 0,
		func(on batch) int { return on.samples * len(s.job.Heads) })
	s.forward = b.program(done)
}

func (s *stepper) addGradient(b *builder, branch device.Branch) {
	p, err := plan.Gradient(branch.Plan)
	if err != nil {
		b.fail(err)
		return
	}
	m := b.newModel(p)
	b.addNoise([]*model{m})
	derivative, gradient, done := dense(p.Shapes[p.Inputs[1]]), m.tensors[p.Output], dense(vector(1))
	s.addTransfer(b, operation{name: "attack_derivative", writes: []*tensor{derivative}}, derivative, branch.Column,
		func(on batch) int { return on.samples * derivative.Size() })
	b.place(derivative, m.tensors[p.Inputs[1]], 0)
	b.lower(m)
	s.addTransfer(b, operation{name: "attack_sum", reads: []*tensor{gradient}, writes: []*tensor{done}}, gradient, 0,
		func(on batch) int { return on.imageCount() * gradient.Size() })
	s.gradients = append(s.gradients, b.program(done))
}

func (s *stepper) close() error {
	if s.loaded.closed || s.loaded.gpu.closed {
		return nil
	}
	return errors.Join(s.loaded.do(func() error { return errors.Join(s.tables.free(), s.pinned.free()) }), s.loaded.Close())
}
