package onnx

import (
	"fmt"

	pb "github.com/advancedclimatesystems/gonnx/onnx"

	"colep/internal/network/plan"
)

// node is the node being lowered. Its NodeProto is nil before the first and
// after the last.
type node struct {
	*lowering
	*pb.NodeProto
	oneAxis bool // it slides along a sequence
}

// name falls back on the node's output, since names are optional.
func (n *node) name() string {
	if n.GetName() == "" && len(n.GetOutput()) > 0 {
		return n.Output[0]
	}
	return n.GetName()
}

func (n *node) refusal(format string, args ...any) *UnsupportedError {
	return &UnsupportedError{Node: n.name(), Op: n.GetOpType(), Reason: fmt.Sprintf(format, args...)}
}

func (n *node) unsupported(format string, args ...any) { panic(n.refusal(format, args...)) }

func (n *node) malformed(format string, args ...any) {
	if n.NodeProto == nil {
		panic(fmt.Errorf(format, args...))
	}
	panic(fmt.Errorf("node %q (%s): %s", n.name(), n.OpType, fmt.Sprintf(format, args...)))
}

func (n *node) require(ok bool, format string, args ...any) {
	if !ok {
		n.malformed(format, args...)
	}
}

// keepBatch refuses a node that works across a batch of several samples.
func (n *node) keepBatch(ok bool) {
	if !ok && n.batch > 1 {
		n.unsupported("it works across the batch axis, and so may mix the samples of a batch")
	}
}

// moveBatch is keepBatch for a node that may only be moving the batch axis.
func (n *node) moveBatch(ok bool) {
	n.useBatchSize(!ok && n.batch > 1, "it moves the batch axis, which is supported if the model is exported with a free batch, or a batch of 1")
	n.keepBatch(ok)
}

// useBatchSize refuses what only a batch of one would allow.
func (n *node) useBatchSize(uses bool, reason string) {
	if uses {
		refusal := n.refusal("%s", reason)
		refusal.movesBatch = true
		panic(refusal)
	}
}

// emit adds a step that carries the node's name.
func (n *node) emit(step plan.Step, out plan.Shape) plan.Value {
	n.spend(out.H, out.W, out.C)
	step.Name = n.name()
	return n.builder.Add(step, out)
}
