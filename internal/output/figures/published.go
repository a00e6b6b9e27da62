package figures

import (
	"slices"
	"strings"
)

// The attacks that published values were measured under.
const (
	autoAttack = "AutoAttack"
	someAttack = "attack"
)

// The paper's settings for the values below.
const (
	paperAlpha  = 0.1
	paperRadius = 0.25
)

// publishedValue is a number from COLEP (Kang, Gürel, Li and Li, ICLR 2024) or
// from its authors' talk.
type publishedValue struct {
	dataSet string
	role    role
	quantity
	radius, value float64
}

// publishedTable1 is the talk's marginal coverage under attack.
var publishedTable1 = []publishedValue{
	{"gtsrb", standardCP, coverage, 0.125, 0.3118},
	{"gtsrb", standardCP, coverage, 0.25, 0.0484},
	{"gtsrb", standardCP, coverage, 0.5, 0.0028},
	{"gtsrb", smoothingCP, coverage, 0.125, 0.8306},
	{"gtsrb", smoothingCP, coverage, 0.25, 0.7504},
	{"gtsrb", smoothingCP, coverage, 0.5, 0.5478},
	{"gtsrb", colep, coverage, 0.125, 0.9508},
	{"gtsrb", colep, coverage, 0.25, 0.9324},
	{"gtsrb", colep, coverage, 0.5, 0.8804},
}

var publishedAutoAttack = []publishedValue{
	{"gtsrb", rscp, coverage, paperRadius, 0.968},
	{"gtsrb", rscp, setSize, paperRadius, 2.36},
	{"gtsrb", colep, coverage, paperRadius, 0.970},
	{"gtsrb", colep, setSize, paperRadius, 2.13},
	{"cifar10", rscp, coverage, paperRadius, 0.910},
	{"cifar10", rscp, setSize, paperRadius, 3.56},
	{"cifar10", colep, coverage, paperRadius, 0.923},
	{"cifar10", colep, setSize, paperRadius, 2.55},
	{"awa2", rscp, coverage, paperRadius, 0.923},
	{"awa2", rscp, setSize, paperRadius, 5.98},
	{"awa2", colep, coverage, paperRadius, 0.952},
	{"awa2", colep, setSize, paperRadius, 4.57},
}

var paperClasses = map[string]int{"gtsrb": 12, "cifar10": 10, "awa2": 50}

// isOn reports whether the panel's data is the paper's data set of that name:
// its format or the experiment's name says so, and it has the paper's number of classes.
func (p *panel) isOn(dataSet string) bool {
	run := p.runs[0]
	name := strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(run.Run.Name))
	return len(run.Run.Classes) == paperClasses[dataSet] && (run.diagnostics().Setting.DataFormat == dataSet || strings.Contains(name, dataSet))
}

// addPublished puts published values beside ours at the same α and radius.
func (f *figure) addPublished(values []publishedValue, attack string) {
	for _, ours := range slices.Clone(f.entries) {
		for _, v := range values {
			if ours.aside || ours.alpha != paperAlpha || ours.radius != v.radius || ours.key != v.key || !ours.panel.isOn(v.dataSet) {
				continue
			}
			at := ours.place
			at.series, at.role, at.lender, at.guarantee, at.published = v.role.String(), v.role, lender{}, "", attack
			f.add(at, 0, v.value)
			f.note("Published values are those of Kang et al. (ICLR 2024, and their conference presentation), with their networks, σ = 2δ and 100,000 draws. " +
				"Their COLEP is calibrated as colep-paper is.")
			if attack == autoAttack {
				f.note("The published values were measured under AutoAttack, and ours under the attack that is named above.")
			}
		}
	}
}
