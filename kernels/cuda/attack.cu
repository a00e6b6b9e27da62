// What an attack's step does besides running networks: from the logits to the
// objective's derivative by them, and from the copies' gradients to the next
// image. internal/run/attack does the same on the host. Every sum has a fixed
// order, so an image's step does not depend on the batch.
#include <float.h>

#include "attack.h"
#include "tensor.cuh"

// One row of a table by [thing][row].
struct AttackRow {
  double* start;
  size_t rows;

  __device__ AttackRow(const Attack& a, Address table, int row)
      : start(pointer<double>(table) + row), rows(static_cast<size_t>(a.images) * a.draws) {}
  __device__ double& operator[](int thing) const { return start[thing * rows]; }
};

// A thread has one head of one sample.
extern "C" __global__ void attack_leaves(const AttackBatchArguments b) {
  const Attack& a = b.attack;
  const int sample = thread_in_grid() % b.samples, row = b.first_row + sample;
  if (thread_in_grid() / b.samples >= a.head_count) return;
  const Head head = pointer<const Head>(a.heads)[thread_in_grid() / b.samples];
  const HeadColumn* columns = pointer<const HeadColumn>(a.columns) + head.first;
  const float* logits = pointer<const float>(b.tensor.data) + sample * b.tensor.stride;
  const AttackRow probabilities(a, a.probabilities, row), values(a, a.values, row);

  double largest = -INFINITY, total = 0;
  for (int i = 0; i < head.count; ++i) {
    const float z = logits[columns[i].column];
    if (!is_usable(head, z)) report_fault(a.fault, row / a.draws, columns[i].model);
    largest = fmax(largest, static_cast<double>(z));
  }
  for (int i = 0; i < head.count && head.activation == kSoftmaxHead; ++i) {
    total += exp((logits[columns[i].column] - largest) / head.temperature);
  }
  for (int i = 0; i < head.count; ++i) {
    const double z = logits[columns[i].column];
    const double p = head.activation == kSoftmaxHead ? exp((z - largest) / head.temperature) / total
                     : head.activation == kSigmoidHead     ? 1 / (1 + exp(-z / head.temperature))
                     : head.activation == kProbabilityHead ? z
                                                           : unknown_kind();
    probabilities[head.first + i] = p;
    if (columns[i].leaf >= 0) values[columns[i].leaf] = p;
  }
}

// A thread has one leaf of one image, and leaves its mean in the image's first row.
extern "C" __global__ void attack_means(const Attack a) {
  const int image = thread_in_grid() % a.images, leaf = thread_in_grid() / a.images;
  if (leaf >= a.leaves) return;
  double* draws = &AttackRow(a, a.values, image * a.draws)[leaf];
  double mean = 0;
  for (int draw = 0; draw < a.draws; ++draw) mean += draws[draw] / a.draws;
  draws[0] = fmin(mean, 1.0);
}

__device__ __forceinline__ void likelihood_slopes(const Attack& a, int label,
                                                  const AttackRow& values,
                                                  const AttackRow& slopes) {
  constexpr double kFloor = 1e-300;
  for (int leaf = 0; leaf < a.leaves; ++leaf) {
    const int implied = pointer<const int8_t>(a.implied)[leaf * a.classes + label];
    const double likelihood = implied < 0 ? 1 - values[leaf] : values[leaf];
    slopes[leaf] = implied / fmax(likelihood, kFloor);
  }
}

__device__ __forceinline__ double evaluate(const Instruction& instruction, const Term* terms,
                                           const AttackRow& values) {
  double sum = 0, largest = -DBL_MAX;
  switch (instruction.op) {
    case kLinear:
      for (int t = 0; t < instruction.count; ++t) {
        sum += terms[t].coefficient * values[terms[t].source];
      }
      return sum + instruction.bias;
    case kLogSumExp:
      for (int t = 0; t < instruction.count; ++t) {
        largest = fmax(largest, values[terms[t].source] + terms[t].coefficient);
      }
      for (int t = 0; t < instruction.count; ++t) {
        sum += exp(values[terms[t].source] + terms[t].coefficient - largest);
      }
      return largest + log(sum);
    case kLog:
      return log(values[terms[0].source]);
    case kExp:
      return exp(values[terms[0].source]);
    default:
      return unknown_kind();
  }
}

// The derivative of an instruction's result by one operand.
__device__ __forceinline__ double partial(int op, float coefficient, double operand,
                                          double result) {
  return op == kLinear      ? coefficient
         : op == kLogSumExp ? exp(operand + coefficient - result)
         : op == kLog       ? 1 / operand
                            : result;
}

// Runs the circuit, and then carries the label's slope back through it.
__device__ __forceinline__ void circuit_slopes(const Attack& a, int label, const AttackRow& values,
                                               const AttackRow& slopes) {
  constexpr double kFloor = 1e-200;  // at 0 the logarithm's slope is infinite, the circuit's not
  const Instruction* instructions = pointer<const Instruction>(a.instructions);
  const Term* terms = pointer<const Term>(a.terms);
  for (int leaf = 0; leaf < a.leaves; ++leaf) {
    values[a.leaves + leaf] = fmax(1 - values[leaf], kFloor);
    values[leaf] = fmax(values[leaf], kFloor);
  }
  for (int i = 0; i < a.instruction_count; ++i) {
    values[instructions[i].out] = evaluate(instructions[i], terms + instructions[i].first, values);
  }
  const int output = pointer<const int>(a.outputs)[label];
  for (int i = 0; i < a.registers; ++i) slopes[i] = i == output;
  for (int i = a.instruction_count - 1; i >= 0; --i) {
    const Instruction instruction = instructions[i];
    const double above = slopes[instruction.out], result = values[instruction.out];
    for (int t = 0; t < instruction.count && above != 0; ++t) {
      const Term term = terms[instruction.first + t];
      slopes[term.source] +=
          above * partial(instruction.op, term.coefficient, values[term.source], result);
    }
  }
  for (int leaf = 0; leaf < a.leaves; ++leaf) slopes[leaf] -= slopes[a.leaves + leaf];
}

// A thread has one row, or with of_means an image's first, and gives the
// objective's slope in each leaf.
extern "C" __global__ void attack_objective(const Attack a) {
  if (thread_in_grid() >= a.images * (a.of_means ? 1 : a.draws)) return;
  const int row = thread_in_grid() * (a.of_means ? a.draws : 1);
  const int label = pointer<const int>(a.labels)[row / a.draws];
  const AttackRow values(a, a.values, row), slopes(a, a.slopes, row);
  if (a.outputs) {
    circuit_slopes(a, label, values, slopes);
  } else {
    likelihood_slopes(a, label, values, slopes);
  }
}

// A thread has one row, and carries the slopes back through the heads.
extern "C" __global__ void attack_heads(const Attack a) {
  const int row = thread_in_grid(), image = row / a.draws;
  if (image >= a.images) return;
  const AttackRow probabilities(a, a.probabilities, row), by_logit(a, a.by_logit, row);
  const AttackRow slopes(a, a.slopes, a.of_means ? image * a.draws : row);
  const HeadColumn* columns = pointer<const HeadColumn>(a.columns);
  const auto slope = [&](int i) { return columns[i].leaf < 0 ? 0.0 : slopes[columns[i].leaf]; };

  for (int column = 0; column < a.width; ++column) by_logit[column] = 0;
  for (int h = 0; h < a.head_count; ++h) {
    const Head head = pointer<const Head>(a.heads)[h];
    const int end = head.first + head.count;
    // Measuring from the likeliest output's slope keeps a saturated softmax from
    // cancelling its own gradient.
    int likeliest = head.first;
    for (int i = head.first; i < end; ++i) {
      if (probabilities[i] > probabilities[likeliest]) likeliest = i;
    }
    const double base = slope(likeliest);
    double mean = 0;
    for (int i = head.first; i < end; ++i) mean += probabilities[i] * (slope(i) - base);
    for (int i = head.first; i < end; ++i) {
      const double p = probabilities[i];
      by_logit[columns[i].column] +=
          head.activation == kSoftmaxHead   ? p * (slope(i) - base - mean) / head.temperature
          : head.activation == kSigmoidHead ? p * (1 - p) * slope(i) / head.temperature
                                            : slope(i);
    }
  }
  double largest = 0;
  for (int column = 0; column < a.width; ++column) largest = fmax(largest, fabs(by_logit[column]));
  // Numbers that are not negative are in the order of their bits.
  atomicMax(pointer<long long>(a.largest) + image, __double_as_longlong(largest));
}

// A thread writes one element of a network's derivative, scaled for its precision.
extern "C" __global__ void attack_derivative(const AttackBatchArguments b) {
  const Attack& a = b.attack;
  const int sample = thread_in_grid() / b.tensor.stride, row = b.first_row + sample;
  if (sample >= b.samples) return;
  const int column = b.first_column + thread_in_grid() % b.tensor.stride;
  const double largest = pointer<const double>(a.largest)[row / a.draws];
  pointer<float>(b.tensor.data)[thread_in_grid()] =
      AttackRow(a, a.by_logit, row)[column] / (largest > 1e-300 ? largest : 1) * a.scale;
}

// A thread has one pixel of one image, and adds the batch's draws of it in order.
extern "C" __global__ void attack_sum(const AttackBatchArguments b) {
  const Attack& a = b.attack;
  const int pixel = thread_in_grid() % a.size;
  const int image = b.first_row / a.draws + thread_in_grid() / a.size;
  const int begin = max(image * a.draws - b.first_row, 0);
  const int end = min((image + 1) * a.draws - b.first_row, b.samples);
  if (begin >= end) return;
  double& gradient = pointer<double>(a.gradients)[static_cast<size_t>(image) * a.size + pixel];
  const int offset = offset_of_flat(b.tensor, 0, pixel);
  double sum = gradient;
  for (int sample = begin; sample < end; ++sample) {
    sum += load<1>(b.tensor, sample * b.tensor.stride + offset).at[0];
  }
  gradient = sum;
}

// The ℓ2 norm of value(pixel) over an image, in every thread of the block.
template <typename Value>
__device__ __forceinline__ double norm_over_block(int size, Value value) {
  double squares = 0;
  for (int i = threadIdx.x; i < size; i += kDescendThreads) squares += value(i) * value(i);
  return sqrt(sum_over_block(squares));
}

// A block has one image. It moves against the gradient, then back into the ball
// and the pixels' range.
extern "C" __global__ void __launch_bounds__(kDescendThreads) attack_descend(const Attack a) {
  const size_t first = static_cast<size_t>(blockIdx.x) * a.size;
  const double* gradient = pointer<const double>(a.gradients) + first;
  const float* original = pointer<const float>(a.originals) + first;
  float* pixels = pointer<float>(a.pixels) + first;

  const double steepness = norm_over_block(a.size, [&](int i) { return gradient[i]; });
  if (threadIdx.x == 0) {
    const bool faint = steepness < a.faint * sqrt(1.0 * a.size);
    const int verdict = faint ? kFaintGradient : kSoundGradient;
    pointer<int>(a.verdicts)[blockIdx.x] = steepness < INFINITY ? verdict : kBrokenGradient;
  }
  const double rate = steepness > 0 ? a.length / steepness : 0;
  const auto moved = [&](int i) {
    return static_cast<double>(pixels[i]) - original[i] - rate * gradient[i];
  };
  const double distance = norm_over_block(a.size, moved), inside = a.radius * (1 - 1e-9);
  const double shrink = distance > inside ? inside / distance : 1;
  for (int i = threadIdx.x; i < a.size; i += kDescendThreads) {
    const double offset = moved(i) * shrink;
    const float next = fmax(a.low, fmin(a.high, original[i] + offset));
    // Rounding away from the original could leave the ball.
    const bool beyond = fabs(static_cast<double>(next) - original[i]) > fabs(offset);
    pixels[i] = beyond ? nextafterf(next, original[i]) : next;
  }
}
