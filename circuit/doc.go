// Package circuit corrects class probabilities with weighted logical rules, as
// the reasoning component of COLEP (Kang, Gürel, Li and Li, ICLR 2024) does.
//
// A leaf is the probability of one class or concept. An assignment μ of true or
// false to the leaves has the weight
//
//	∏ p_i^μ_i (1−p_i)^(1−μ_i) · exp(Σ w_h·[μ satisfies rule h])
//
// and a class's corrected probability is the share of all weight in which it is
// true. [Mixture] averages that over several circuits. [Joint] uses one circuit
// in which exactly one class is true.
//
// [ParseRules] reads rules, and [Compile] turns them into a [Reasoner], which
// gives corrected probabilities, their gradients and explanations. Its [Bounder]
// carries intervals through the rules. Nothing enumerates the assignments:
// variable elimination is unrolled once into a flat [Program].
//
// # Invariants
//
// Batches are flat slices, row after row. Leaves are numbered with the classes
// first, then the concepts. A row's results do not depend on its batch.
//
// Leaves of exactly 0 or 1, and weights up to [MaxWeight], give finite and
// correct results. Anything that is not a probability is an error.
//
// Bounds always contain the corrected probability of every point in the box.
package circuit
