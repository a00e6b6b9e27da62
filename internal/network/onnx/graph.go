package onnx

import (
	"cmp"
	"slices"

	pb "github.com/advancedclimatesystems/gonnx/onnx"
)

func standard(domain string) bool { return cmp.Or(domain, "ai.onnx") == "ai.onnx" }

// writers finds the node that writes each name.
func writers(graph *pb.GraphProto) map[string]*pb.NodeProto {
	writer := map[string]*pb.NodeProto{}
	for _, n := range graph.GetNode() {
		for _, name := range n.GetOutput() {
			writer[name] = n
		}
	}
	delete(writer, "")
	return writer
}

// standardOp is a node's operator, or blank for nil, for a node without inputs, and
// for one of another domain.
func standardOp(n *pb.NodeProto) string {
	if len(n.GetInput()) == 0 || !standard(n.GetDomain()) {
		return ""
	}
	return n.GetOpType()
}

// sortNodes puts every node after those that it reads, and leaves a graph that is
// in order as it is. The standard asks for that order, but some converters ignore it.
func sortNodes(graph *pb.GraphProto) {
	writer, seen := writers(graph), map[*pb.NodeProto]bool{nil: true}
	var sorted []*pb.NodeProto
	var visit func(n *pb.NodeProto)
	visit = func(n *pb.NodeProto) {
		if seen[n] {
			return
		}
		seen[n] = true
		for _, name := range n.GetInput() {
			visit(writer[name])
		}
		sorted = append(sorted, n)
	}
	for _, n := range graph.GetNode() {
		visit(n)
	}
	graph.Node = sorted
}

// neededNodes leaves out the nodes on which no output depends.
func neededNodes(graph *pb.GraphProto, outputs []Output) []*pb.NodeProto {
	needed := map[string]bool{}
	for _, output := range outputs {
		needed[output.Name] = true
	}
	var nodes []*pb.NodeProto
	for _, proto := range slices.Backward(graph.GetNode()) {
		if slices.ContainsFunc(proto.GetOutput(), func(name string) bool { return name != "" && needed[name] }) {
			nodes = append(nodes, proto)
			for i, name := range proto.GetInput() {
				// A batch norm in training mode leaves its running statistics unread.
				if i < 3 || standardOp(proto) != "BatchNormalization" || len(proto.GetOutput()) == 1 {
					needed[name] = true
				}
			}
		}
	}
	slices.Reverse(nodes)
	return nodes
}
