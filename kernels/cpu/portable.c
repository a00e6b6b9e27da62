// The kernels for any processor, in vectors of 128 bits.

#include "run.h"

void colep_run_portable(const struct batch *batch) { run_batch(batch); }
