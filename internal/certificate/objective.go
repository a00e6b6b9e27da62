package certificate

// Smoothing is how an objective treats noise.
type Smoothing string

// The kinds of smoothing.
const (
	Noiseless Smoothing = "noiseless" // the score of the image itself
	PerDraw   Smoothing = "draws"     // the mean of the noisy copies' scores
	OfLeaves  Smoothing = "leaves"    // the circuit at the leaves' means
	Unknown   Smoothing = "unknown"   // of an attack by another tool
)

// Objective is the quantity that an attack lowers: the true label's
// probability after reasoning or, for the paper's objective, the likelihood of
// the true class and its concepts. It never reads a threshold.
type Objective struct {
	Reasoning string
	Smoothing Smoothing
	Paper     bool
}

// Objective is the one that suits the method. The kind is "score" or "paper".
func (m Method) Objective(kind string) Objective {
	objective := Objective{Reasoning: m.Reasoning, Smoothing: PerDraw, Paper: kind == "paper"}
	switch {
	case !m.Noisy():
		objective.Smoothing = Noiseless
	case m.kind().samples == LeafSums && m.Reasoning != None && !objective.Paper:
		objective.Smoothing = OfLeaves
	}
	if objective.Paper && m.Reasoning == Joint {
		// The paper's objective reads the concepts but no circuit.
		objective.Reasoning = Mixture
	}
	return objective
}

// Noisy reports whether gradients are averaged over noisy copies.
func (o Objective) Noisy() bool { return o.Smoothing != Noiseless }

func (o Objective) String() string {
	if o.Smoothing == Unknown {
		return "given"
	}
	name := o.Reasoning + "-" + string(o.Smoothing)
	if o.Paper {
		return "paper-" + name
	}
	return name
}
