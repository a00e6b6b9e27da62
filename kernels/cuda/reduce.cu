// From logits to statistics: the heads, the circuit, the scores and their sums.
// Registers are [register][sample], so neighbouring threads read neighbouring words.
#include "activation.cuh"

// A thread has one head of one sample, and writes its leaves and their
// complements. A complement near 0 is computed as such, not as 1 − p.
extern "C" __global__ void leaves(const LeavesArguments a) {
  const int samples = a.batch.samples, sample = thread_in_grid() % samples;
  if (thread_in_grid() / samples >= a.head_count) return;
  const Head head = pointer<const Head>(a.heads)[thread_in_grid() / samples];
  const HeadColumn* columns = pointer<const HeadColumn>(a.columns) + head.first;
  const float* logits = pointer<const float>(a.logits) + sample * a.width;

  int best = 0;
  float largest = -INFINITY;
  for (int i = 0; i < head.count; ++i) {
    const float z = logits[columns[i].column];
    if (!is_usable(head, z)) {
      report_fault(a.fault, draw_of(a.batch, sample).image, columns[i].model);
    }
    if (z > largest) {
      largest = z;
      best = i;
    }
  }
  float others = 0;
  if (head.activation == kSoftmaxHead) {
    for (int i = 0; i < head.count; ++i) {
      if (i != best) others += expf((logits[columns[i].column] - largest) / head.temperature);
    }
  }

  float* registers = pointer<float>(a.registers) + sample;
  for (int i = 0; i < head.count; ++i) {
    if (columns[i].leaf < 0) continue;
    const float z = logits[columns[i].column];
    float p = z, complement = 1 - z;
    if (head.activation == kSoftmaxHead) {
      p = expf((z - largest) / head.temperature) / (1 + others);
      complement = i == best ? others / (1 + others) : 1 - p;
    } else if (head.activation == kSigmoidHead) {
      p = sigmoid(z / head.temperature);
      complement = sigmoid(-z / head.temperature);
    } else if (head.activation != kProbabilityHead) {
      unknown_kind();
    }
    registers[columns[i].leaf * samples] = p;
    registers[(a.leaves + columns[i].leaf) * samples] = complement;
  }
}

// A thread runs the whole program for one sample.
extern "C" __global__ void circuit(const CircuitArguments a) {
  if (thread_in_grid() >= a.samples) return;
  float* registers = pointer<float>(a.registers) + thread_in_grid();
  for (int i = 0; i < a.count; ++i) {
    const Instruction instruction = pointer<const Instruction>(a.instructions)[i];
    const Term* terms = pointer<const Term>(a.terms) + instruction.first;
    const auto operand = [&](int t) { return registers[terms[t].source * a.samples]; };
    float result = instruction.bias;
    if (instruction.op == kLinear) {
      for (int t = 0; t < instruction.count; ++t) {
        result = fmaf(terms[t].coefficient, operand(t), result);
      }
    } else if (instruction.op == kLogSumExp) {
      float largest = -INFINITY, sum = 0;
      for (int t = 0; t < instruction.count; ++t) {
        largest = fmaxf(largest, operand(t) + terms[t].coefficient);
      }
      for (int t = 0; t < instruction.count; ++t) {
        sum += expf(operand(t) + terms[t].coefficient - largest);
      }
      result = largest + logf(sum);
    } else if (instruction.op == kLog) {
      result = logf(fmaxf(operand(0), 1e-37f));
    } else {
      result = instruction.op == kExp ? expf(operand(0)) : unknown_kind();
    }
    registers[instruction.out * a.samples] = result;
  }
}

__device__ __forceinline__ float conformity(const StatisticsArguments& a, int sample, int label,
                                            float uniform) {
  const auto probability = [&](int k) {
    const int source = pointer<const int>(a.sources)[k];
    return pointer<const float>(a.registers)[source * a.batch.samples + sample];
  };
  const float own = probability(label);
  if (a.kind == kLAC) return own;

  // The mass that is less likely is summed by itself: one minus the likelier
  // mass would round the small scores of unlikely labels to noise.
  int rank = 1;
  float total = 0, less_likely = 0;
  for (int k = 0; k < a.columns; ++k) {
    const float p = probability(k);
    total += p;
    if (p > own || (p == own && k < label)) {
      ++rank;
    } else if (k != label) {
      less_likely += p;
    }
  }
  if (a.kind == kVote) return rank == 1;
  if (a.kind != kAPS) return unknown_kind();
  const float mass = total > 0 ? (less_likely + (1 - uniform) * own) / total
                               : (a.columns - rank + (1 - uniform)) / a.columns;
  const int penalised = max(0, a.columns - a.free_ranks);
  return (mass + a.penalty * (penalised - max(0, rank - a.free_ranks))) /
         (1 + a.penalty * penalised);
}

__device__ __forceinline__ int bin_of(const float* edges, float value) {
  int bin = 0;
#pragma unroll
  for (int step = kBins / 2; step > 0; step /= 2) {
    if (__ldg(edges + bin + step) <= value) bin += step;
  }
  return bin;
}

__device__ __forceinline__ void add_from_warp(Address to, size_t index, unsigned long long value) {
  value = sum_over_warp(value);
  if (threadIdx.x % 32 == 0) atomicAdd(pointer<unsigned long long>(to) + index, value);
}

// A warp has one column of up to kPiece draws of one image. All sums are
// integers, so the order of the atomic additions leaves no trace.
extern "C" __global__ void statistics(const StatisticsArguments a) {
  constexpr double kUnit = 0x1p40;
  const int warp = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
  const int piece = warp % a.pieces, nth = warp / a.pieces % a.images;
  const int column = warp / a.pieces / a.images;
  if (column >= a.columns) return;
  const int image_start = nth * a.batch.draws - a.batch.skip;
  const int begin = max(image_start, 0) + piece * kPiece;
  const int end =
      min(min(image_start + static_cast<int>(a.batch.draws), a.batch.samples), begin + kPiece);
  const size_t image = a.batch.first_image + nth;
  const float uniform = pointer<const Image>(a.batch.images)[image].uniform;

  unsigned long long sum = 0, squares = 0;
  for (int sample = begin + threadIdx.x % 32; sample < end; sample += 32) {
    const float value = fminf(fmaxf(conformity(a, sample, column, uniform), 0.f), 1.f);
    const double scaled = value * kUnit;
    sum += static_cast<unsigned long long>(scaled);
    squares += static_cast<unsigned long long>(scaled * value);
    if (!a.histograms) continue;
    const size_t list = image * a.lists_stride + a.first_list + column;
    const int bin = bin_of(pointer<const float>(a.edges), value);
    if (a.listed) {
      pointer<uint16_t>(a.histograms)[list * a.batch.draws + sample - image_start] = bin;
    } else {
      atomicAdd(pointer<unsigned>(a.histograms) + list * kBins + bin, 1u);
    }
  }
  add_from_warp(a.sums, image * a.sums_stride + column, sum);
  add_from_warp(a.squares, image * a.sums_stride + column, squares);
}
