// From logits to leaves, through the circuit, to scores.

#pragma once

#include "functions.h"

// find_faults gives, per lane, 0 or one more than the first unusable column.
static vec find_faults(const struct reduction *reduction, const vec *logits, int width) {
    vec fault = splat(INFINITY);
    for (int column = 0; column < width; column++) {
        fault = choose(logits[column] * 0 == 0.f, fault, at_most(fault, splat(column + 1)));
    }
    for (int h = 0; h < reduction->head_count; h++) {
        const struct head *head = &reduction->heads[h];
        for (int i = 0; head->kind == HEAD_PROBABILITY && i < head->count; i++) {
            vec p = logits[head->columns[i]];
            fault =
                choose((p >= 0.f) & (p <= 1.f), fault, at_most(fault, splat(head->columns[i] + 1)));
        }
    }
    return choose(fault == INFINITY, splat(0), fault);
}

// Heads compute each complement from the logits, because 1 - p has no digits
// left when p is near 1, and a heavy rule multiplies just that term.
static void softmax_head(const struct head *head, const vec *logits, vec *leaves,
                         vec *complements) {
    vec top = splat(-INFINITY);
    for (int i = 0; i < head->count; i++) {
        top = at_least(logits[head->columns[i]], top);
    }
    vec leaders = splat(0), others = splat(0);
    for (int i = 0; i < head->count; i++) {
        vec weight = exponential((logits[head->columns[i]] - top) / head->temperature);
        leaders += choose(weight == 1.f, weight, splat(0));
        others += choose(weight == 1.f, splat(0), weight);
        if (head->leaves[i] >= 0) {
            leaves[head->leaves[i]] = weight;
        }
    }
    vec total = leaders + others;
    for (int i = 0; i < head->count; i++) {
        int leaf = head->leaves[i];
        if (leaf >= 0) {
            complements[leaf] = ((leaders - leaves[leaf]) + others) / total;
            leaves[leaf] /= total;
        }
    }
}

static void separate_head(const struct head *head, const vec *logits, vec *leaves,
                          vec *complements) {
    for (int i = 0; i < head->count; i++) {
        int leaf = head->leaves[i];
        vec x = logits[head->columns[i]];
        if (leaf >= 0 && head->kind == HEAD_SIGMOID) {
            leaves[leaf] = sigmoid(x / head->temperature);
            complements[leaf] = sigmoid(-x / head->temperature);
        } else if (leaf >= 0) {
            leaves[leaf] = x;
            complements[leaf] = 1 - x;
        }
    }
}

INLINE vec log_sum_exp(const struct term *terms, int count, const vec *registers) {
    vec top = splat(-0x1p127f), sum = splat(0);
    for (int i = 0; i < count; i++) {
        top = at_least(registers[terms[i].source] + terms[i].coefficient, top);
    }
    for (int i = 0; i < count; i++) {
        sum += exponential(registers[terms[i].source] + terms[i].coefficient - top);
    }
    return top + logarithm(sum);
}

static void run_circuit(const struct score *score, vec *registers) {
    const struct term *terms = score->terms;
    for (int i = 0; i < score->instruction_count; i++) {
        struct instruction instruction = score->instructions[i];
        vec result = splat(instruction.bias);
        switch (instruction.op) {
        case CIRCUIT_LINEAR:
            for (int t = 0; t < instruction.terms; t++) {
                result = mad(registers[terms[t].source], splat(terms[t].coefficient), result);
            }
            break;
        case CIRCUIT_LOG_SUM_EXP:
            result = log_sum_exp(terms, instruction.terms, registers);
            break;
        case CIRCUIT_LOG:
            result = logarithm(at_least(registers[terms->source], splat(1e-37f)));
            break;
        case CIRCUIT_EXP:
            result = exponential(registers[terms->source]);
            break;
        }
        registers[instruction.out] = result;
        terms += instruction.terms;
    }
}

static void vote(const int32_t *outputs, int classes, const vec *registers, vec *out) {
    vec top = registers[outputs[0]], winner = splat(0);
    for (int y = 1; y < classes; y++) {
        ivec likelier = registers[outputs[y]] > top;
        top = choose(likelier, registers[outputs[y]], top);
        winner = choose(likelier, splat(y), winner);
    }
    for (int y = 0; y < classes; y++) {
        // The product keeps a NaN from passing for a lost vote.
        out[y] = choose(winner == (float)y, splat(1), splat(0)) + registers[outputs[y]] * 0;
    }
}

static void adaptive_score(const struct score *score, int classes, vec uniform,
                           const vec *registers, vec *out) {
    vec total = splat(0);
    for (int y = 0; y < classes; y++) {
        total += registers[score->outputs[y]];
    }
    float most_penalty = score->penalty * max_int(0, classes - score->free_ranks);
    for (int y = 0; y < classes; y++) {
        // Summing the less likely classes, rather than taking the likelier
        // ones from 1, keeps the digits of small scores.
        vec p = registers[score->outputs[y]], mass = p * (1 - uniform), behind = splat(0);
        for (int other = 0; other < classes; other++) {
            vec q = registers[score->outputs[other]];
            ivec less_likely = other > y ? q <= p : q < p;
            mass += choose(less_likely, q, splat(0));
            behind += choose(less_likely, splat(1), splat(0));
        }
        vec share = choose(total == 0.f, (behind + (1 - uniform)) / (float)classes, mass / total);
        vec penalised_ranks = at_least((float)(classes - score->free_ranks) - behind, splat(0));
        out[y] = (share + (most_penalty - score->penalty * penalised_ranks)) / (1 + most_penalty);
    }
}

static void reduce(const struct reduction *reduction, const vec *logits, int width, vec uniform,
                   vec *registers, vec *values) {
    int classes = reduction->classes, leaves = reduction->leaves;
    for (int h = 0; h < reduction->head_count; h++) {
        const struct head *head = &reduction->heads[h];
        if (head->kind == HEAD_SOFTMAX) {
            softmax_head(head, logits, registers, registers + leaves);
        } else {
            separate_head(head, logits, registers, registers + leaves);
        }
    }
    memcpy(values, registers, leaves * sizeof(vec));
    values += leaves;

    for (int s = 0; s < reduction->score_count; s++, values += classes) {
        const struct score *score = &reduction->scores[s];
        run_circuit(score, registers);
        if (score->kind == SCORE_VOTE) {
            vote(score->outputs, classes, registers, values);
        } else if (score->kind == SCORE_APS) {
            adaptive_score(score, classes, uniform, registers, values);
        }
        for (int y = 0; y < classes; y++) {
            vec value = score->kind == SCORE_LAC ? registers[score->outputs[y]] : values[y];
            values[y] = clamp(value, 0, 1);
        }
    }
    *values = find_faults(reduction, logits, width);
}
