package circuit_test

import (
	"fmt"
	"log"

	"colep/circuit"
)

// signs knows the shapes of two road signs. Its leaves are stop, yield, octagon
// and triangle.
func signs(reasoning circuit.Reasoning) *circuit.Reasoner {
	shape := circuit.Circuit{Name: "shape", Weight: 1.5}
	for _, line := range []string{"stop => octagon", "yield => triangle"} {
		rules, err := circuit.ParseRules(line, shape.Weight)
		if err != nil {
			log.Fatal(err)
		}
		shape.Rules = append(shape.Rules, rules...)
	}
	reasoner, err := circuit.Compile(circuit.Knowledge{
		Classes:     []string{"stop", "yield"},
		Concepts:    []string{"octagon", "triangle"},
		Circuits:    []circuit.Circuit{shape},
		ClosedWorld: true,
	}, reasoning)
	if err != nil {
		log.Fatal(err)
	}
	return reasoner
}

// The main model sees a stop sign, but the shape model sees a triangle.
func Example() {
	for _, reasoning := range []circuit.Reasoning{circuit.None, circuit.Mixture, circuit.Joint} {
		corrected, err := signs(reasoning).Marginals([]float64{0.9, 0.1, 0, 1})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s %.3f\n", reasoning, corrected)
	}
	// Output:
	// none [0.900 0.100]
	// mixture [0.668 0.100]
	// joint [0.309 0.691]
}

func ExampleParseRules() {
	rules, err := circuit.ParseRules("cat, polar bear -> furry, NOT aquatic", 1.5)
	if err != nil {
		log.Fatal(err)
	}
	for _, rule := range rules {
		fmt.Println(rule)
	}
	// Output:
	// cat => furry
	// cat => not aquatic
	// polar bear => furry
	// polar bear => not aquatic
}

func ExampleBounder() {
	bounder, err := signs(circuit.Mixture).Bounder(circuit.Exact)
	if err != nil {
		log.Fatal(err)
	}
	low, high, err := bounder.Bounds([]float64{0.8, 0, 0, 0.9}, []float64{0.9, 0.2, 0.1, 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("stop lies in [%.3f, %.3f]; each bound reads %d ends\n", low[0], high[0], bounder.Ends(0))
	// Output:
	// stop lies in [0.472, 0.730]; each bound reads 2 ends
}

func ExampleReasoner_Explain() {
	effects, err := signs(circuit.Mixture).Explain([]float64{0.9, 0.1, 0, 1}, 0)
	if err != nil {
		log.Fatal(err)
	}
	for _, effect := range effects {
		fmt.Printf("%+.3f %s\n", effect.Change, effect.Rule)
	}
	// Output:
	// -0.232 stop => octagon
}
