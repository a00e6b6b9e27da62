package device

// ExactEdges are the Edges in float64, as certificates read them.
var ExactEdges = func() (exact []float64) {
	for _, edge := range Edges() {
		exact = append(exact, float64(edge))
	}
	return exact
}()
