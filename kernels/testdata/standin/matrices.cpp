#include "matrices.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace standin {
namespace {

float decode_half(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                     : exponent == 0 ? std::ldexp(fraction, -24)
                                     : std::ldexp(1024 + fraction, exponent - 25);
  return bits >> 15 ? -size : size;
}

const struct HalfTable {
  float values[1 << 16];
  HalfTable() {
    for (int bits = 0; bits < 1 << 16; bits++) values[bits] = decode_half(bits);
  }
} halves;

struct Rows {
  uint32_t *fragment;
  uint32_t address;
};

void load_rows(void *const *lanes) {
  for (int lane = 0; lane < kLanes; lane++) {
    const unsigned char *row = shared_pointer(static_cast<Rows *>(lanes[lane])->address);
    check(row, 16, 16, Access::kWarpRead);
    for (int pair = 0; pair < 4; pair++) {
      uint32_t *fragment = static_cast<Rows *>(lanes[lane % 8 * 4 + pair])->fragment;
      memcpy(fragment + lane / 8, row + 4 * pair, 4);
    }
  }
}

void load_columns(void *const *lanes) {
  for (int lane = 0; lane < kLanes; lane++) {
    const unsigned char *row = shared_pointer(static_cast<Rows *>(lanes[lane])->address);
    check(row, 16, 16, Access::kWarpRead);
    for (int column = 0; column < 8; column++) {
      uint32_t *fragment = static_cast<Rows *>(lanes[4 * column + lane % 8 / 2])->fragment;
      memcpy(reinterpret_cast<uint16_t *>(fragment + lane / 8) + lane % 2, row + 2 * column, 2);
    }
  }
}

struct Product {
  float *sum;
  const uint32_t *a;
  uint32_t b[2];
};

// Lane l holds rows l/4 and l/4 + 8 of a and of the sum, and column l/4 of b.
// Along the other side it holds places 2(l%4) and 2(l%4) + 1, and those + 8.
void multiply(void *const *lanes) {
  float a[16][16], b[16][8];
  for (int lane = 0; lane < kLanes; lane++) {
    const Product &own = *static_cast<Product *>(lanes[lane]);
    for (int half = 0; half < 2; half++) {
      const int k = lane % 4 * 2 + half;
      for (int i = 0; i < 4; i++) {
        a[lane / 4 + i % 2 * 8][k + i / 2 * 8] = from_half(own.a[i] >> 16 * half);
      }
      for (int i = 0; i < 2; i++) b[k + 8 * i][lane / 4] = from_half(own.b[i] >> 16 * half);
    }
  }
  for (int row = 0; row < 16; row++) {
    using Row = float __attribute__((vector_size(sizeof b[0])));
    Row product = {};
    for (int k = 0; k < 16; k++) product += a[row][k] * std::bit_cast<Row>(b[k]);
    for (int n = 0; n < 8; n++) {
      static_cast<Product *>(lanes[row % 8 * 4 + n / 2])->sum[row / 8 * 2 + n % 2] += product[n];
    }
  }
}

}  // namespace

unsigned char *shared_pointer(uint32_t address) {
  unsigned char *pointer = shared_memory() + (address - kSharedBase);
  if (!is_shared(pointer)) {
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "shared address %u is out of bounds", address);
  }
  return pointer;
}

float from_half(uint16_t bits) { return halves.values[bits]; }

uint16_t to_half(float value) {
  const uint16_t sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::fabs(value);
  if (std::isnan(value)) return 0x7fff;
  if (size >= 65520) return sign | 0x7c00;
  if (size < 0x1p-14f) return sign | std::lrint(size * 0x1p24f);
  const uint32_t bits = std::bit_cast<uint32_t>(size) - ((127 - 15) << 23);
  return sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13;  // to nearest even
}

void load_matrices(uint32_t *fragment, uint32_t address) {
  require_capability(75, "ldmatrix");
  Rows rows{fragment, address};
  collective(load_rows, &rows);
}

void load_transposed(uint32_t *fragment, uint32_t address) {
  require_capability(75, "ldmatrix");
  Rows rows{fragment, address};
  collective(load_columns, &rows);
}

void multiply_add(float *sum, const uint32_t *a, uint32_t b0, uint32_t b1) {
  require_capability(80, "mma");
  Product product{sum, a, {b0, b1}};
  collective(multiply, &product);
}

}  // namespace standin
