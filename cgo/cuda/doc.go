// Package cuda runs networks on an NVIDIA GPU. It is built with the tag gpu,
// after CMake has written kernels.fatbin.
//
// A builder lowers plans to operations, each of which launches kernels of
// kernels/cuda on one batch. A call's batches alternate between two streams, each
// with its own memory, so that one fills the card while the other
// copies, starts or ends. Kernels and tiles follow from a layer's shape alone,
// never from the batch or the card, so a draw's bits do not depend on either.
package cuda
