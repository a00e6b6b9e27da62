package certificate

// Guarantee says on which inputs a method covers with probability 1 − α.
type Guarantee string

// The guarantees, from the strongest.
const (
	Certified   Guarantee = "certified"
	Asymptotic  Guarantee = "asymptotic"
	CleanOnly   Guarantee = "clean-only"
	NoGuarantee Guarantee = "none"
)

// Meaning explains the guarantee in a line.
func (g Guarantee) Meaning() string {
	return map[Guarantee]string{
		Certified:   "covers 1 − α under every attack within the radius",
		Asymptotic:  "covers 1 − α under attack only in the limit of infinitely many draws",
		CleanOnly:   "covers 1 − α on clean inputs; an attack can break it",
		NoGuarantee: "NO guarantee: it can cover less than 1 − α even on clean inputs, and its warnings say why",
	}[g]
}
