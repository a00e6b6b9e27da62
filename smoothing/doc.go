// Package smoothing bounds the mean of a function under Gaussian noise: from
// Monte Carlo draws to the true mean, and from one input to its neighbours.
//
// Every function that is smoothed maps into [0, 1]. A radius enters as
// rho = δ/σ. Each bound is rounded outwards, and states the probability with
// which it fails. NaN in gives NaN out; nothing here panics on a value.
package smoothing
