// What the host hands to the attack's kernels. Plain C, which cgo reads too.
#ifndef COLEP_ATTACK_H
#define COLEP_ATTACK_H

#include "arguments.h"

enum { kDescendThreads = 256 };

// What descend finds of an image's gradient.
enum { kSoundGradient, kFaintGradient, kBrokenGradient };

// A row is one draw of one image. Tables by [thing][row] are in float64, since a
// confident model's slopes would vanish in float32.
typedef struct {
  Address heads, columns;
  Address instructions, terms;  // they write no register twice
  Address outputs;              // the register of each class; none for the likelihood
  Address implied;              // [leaf][class]: 1 if the class has it, -1 if not, else 0
  int32_t head_count, instruction_count, width, classes, leaves, registers;
  int32_t of_means;

  int32_t images, draws, size;
  Address labels, originals, pixels, fault;
  Address probabilities;   // [column of a head][row]
  Address values, slopes;  // [register][row]
  Address by_logit;        // [column][row]
  Address largest;         // the size of each image's largest by_logit
  Address gradients;       // [image][pixel], in float64
  Address verdicts;        // on each image's gradient

  double scale;  // of an image's largest derivative, as the networks get it
  double faint;  // the root mean square below which a gradient is faint
  double length, radius, low, high;
} Attack;

// For the kernels between the attack's tables and a batch of a network.
typedef struct {
  Attack attack;
  Tensor tensor;
  int32_t first_row, samples;
  int32_t first_column;
} AttackBatchArguments;

#endif  // COLEP_ATTACK_H
