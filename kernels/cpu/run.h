// The stages of a batch, in order.

#pragma once

#include "depthwise.h"
#include "elementwise.h"
#include "matmul.h"
#include "noise.h"
#include "normalize.h"
#include "pool.h"
#include "reduce.h"
#include "winograd.h"

// Lanes past the end of the batch repeat its last sample.
INLINE int sample_in_lane(const struct batch *batch, int group, int lane) {
    return min_int(group * LANES + lane, batch->count - 1);
}

static void import_port(const struct batch *batch, const struct port *port, int group) {
    vec *tensor = locate(batch->arena, port->tensor, group);
    for (int i = 0; i < port->size; i++) {
        for (int lane = 0; lane < LANES; lane++) {
            tensor[i][lane] =
                port->data[(int64_t)sample_in_lane(batch, group, lane) * port->size + i];
        }
    }
}

static void export_port(const struct batch *batch, const struct port *port, int group) {
    const vec *tensor = locate(batch->arena, port->tensor, group);
    for (int i = 0; i < port->size; i++) {
        for (int lane = 0; lane < LANES; lane++) {
            port->data[(int64_t)sample_in_lane(batch, group, lane) * port->size + i] =
                tensor[i][lane];
        }
    }
}

static void start_group(const struct batch *batch, int group) {
    for (int i = 0; i < MAX_INPUTS; i++) {
        if (batch->inputs[i].data) {
            import_port(batch, &batch->inputs[i], group);
        }
    }
    if (!batch->has_noise) {
        return;
    }
    const struct sample *samples[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        samples[lane] = &batch->samples[sample_in_lane(batch, group, lane)];
    }
    vec *image = locate(batch->arena, batch->inputs[0].tensor, group);
    load_images(samples, batch->inputs[0].size, image);
    if (batch->noise.sigma != 0) {
        add_noise(batch->noise, samples, batch->inputs[0].size, image);
    }
}

static void finish_group(const struct batch *batch, int group) {
    if (batch->output.data) {
        export_port(batch, &batch->output, group);
    }
    const struct reduction *reduction = batch->reduction;
    if (!reduction) {
        return;
    }
    vec uniform = splat(0);
    for (int lane = 0; lane < LANES; lane++) {
        uniform[lane] = batch->samples[sample_in_lane(batch, group, lane)].uniform;
    }
    reduce(reduction, locate(batch->arena, batch->output.tensor, group), batch->output.size,
           uniform, locate(batch->arena, reduction->registers, group),
           locate(batch->arena, reduction->values, group));
}

// run_step serves one group or, in a step across groups, so many from group 0.
static void run_step(const struct step *step, vec *arena, int group, int groups) {
    const vec *in = locate(arena, step->in, group), *second = locate(arena, step->second, group);
    const vec *residual = step->has_residual ? second : NULL;
    vec *out = locate(arena, step->out, group), *scratch = locate(arena, step->scratch, group);
    switch (step->op) {
    case OP_DIRECT:
        direct(step, groups, in, residual, out);
        break;
    case OP_WINOGRAD:
        winograd(step, in, residual, out, scratch);
        break;
    case OP_DEPTHWISE:
        depthwise(step, in, out, locate(arena, step->second, group), scratch);
        break;
    case OP_AFFINE:
        affine(step, in, residual, out);
        break;
    case OP_NORMALIZE:
        normalize(step, in, residual, out, scratch);
        break;
    case OP_MULTIPLY:
        multiply(step, in, second, out);
        break;
    case OP_MATMUL:
        matmul(step, in, second, out, scratch);
        break;
    case OP_SOFTMAX:
        softmax(step, in, out);
        break;
    case OP_RESAMPLE:
        resample(step, in, out);
        break;
    case OP_COPY:
        copy_spans(step, in, out);
        break;
    case OP_ROUND:
        round_to_pairs(in, shape_size(step->in_shape), out);
        break;
    case OP_MAX_POOL:
        max_pool(step, in, out);
        break;
    case OP_AVERAGE_POOL:
        average_pool(step, in, out);
        break;
    case OP_ACTIVATION_GRADIENT:
        activation_gradient(step, in, second, out);
        break;
    case OP_NORMALIZE_GRADIENT:
        normalize_gradient(step, in, second, out);
        break;
    case OP_MAX_POOL_GRADIENT:
        max_pool_gradient(step, in, second, out);
        break;
    case OP_AVERAGE_POOL_GRADIENT:
        average_pool_gradient(step, in, out);
        break;
    }
}

// run_steps takes each group as far as it can go alone, so that its tensors
// stay in cache from layer to layer. Groups meet only at steps across groups.
static void run_steps(const struct batch *batch, int groups) {
    const struct step *steps = batch->steps;
    for (int from = 0, to = 0; from < batch->step_count; from = ++to) {
        while (to < batch->step_count && !steps[to].across_groups) {
            to++;
        }
        for (int group = 0; group < groups; group++) {
            for (int i = from; i < to; i++) {
                run_step(&steps[i], batch->arena, group, 1);
            }
        }
        if (to < batch->step_count) {
            run_step(&steps[to], batch->arena, 0, groups);
        }
    }
}

static void run_batch(const struct batch *batch) {
#if defined(__x86_64__)
    // Subnormal numbers, which weight decay leaves in many models, are up to a
    // hundred times slower on x86. These two flags read and write them as 0.
    unsigned saved_flags = _mm_getcsr();
    _mm_setcsr(saved_flags | 0x8040);
#endif
    int groups = (batch->count + LANES - 1) / LANES;
    for (int group = 0; group < groups; group++) {
        start_group(batch, group);
    }
    run_steps(batch, groups);
    for (int group = 0; group < groups; group++) {
        finish_group(batch, group);
    }
#if defined(__x86_64__)
    _mm_setcsr(saved_flags);
#endif
}
