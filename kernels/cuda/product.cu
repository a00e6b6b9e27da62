// Products of two lists of matrices, of any shape and transposition. A block has
// a square of one product, and stages the operands element by element. That
// suits gradients; attention.cu has the fast way forward.
#include "matrices.cuh"

constexpr int kProductDepth = 32;  // of the tiles in shared memory

struct ProductTile {
  const ProductArguments& a;
  int matrix, first_row, first_column;

  __device__ explicit ProductTile(const ProductArguments& a) : a(a) {
    matrix = blockIdx.x / a.tiles_across / a.tiles_down;
    first_row = blockIdx.x / a.tiles_across % a.tiles_down * kProductSide;
    first_column = blockIdx.x % a.tiles_across * kProductSide;
  }

  // Calls put(line, k, value) for a tile of an operand, whose lines are the left
  // one's rows or the right one's columns. Neighbouring threads read neighbours.
  template <typename Put>
  __device__ __forceinline__ void stage(const Matrices& m, bool depth_along_channels,
                                        int first_line, int first_k, Put put) const {
    const int start = matrix_start(m, blockIdx.y, matrix);
    for (int i = threadIdx.x; i < kProductSide * kProductDepth; i += kProductThreads) {
      const int line = depth_along_channels ? i / kProductDepth : i % kProductSide;
      const int k = depth_along_channels ? i % kProductDepth : i / kProductSide;
      const int row = depth_along_channels ? first_line + line : first_k + k;
      const int column = depth_along_channels ? first_k + k : first_line + line;
      const bool inside = row < m.rows && column < m.columns;
      put(line, k, inside ? load<1>(m.tensor, start + row * m.tensor.pitch + column).at[0] : 0.f);
    }
  }

  template <typename Put>
  __device__ __forceinline__ void stage_both(int first_k, Put left, Put right) const {
    __syncthreads();
    stage(a.left, !a.left.transposed, first_row, first_k, left);
    stage(a.right, a.right.transposed, first_column, first_k, right);
    __syncthreads();
  }

  // The last head also fills its pixels' padding, with sums of nothing.
  __device__ __forceinline__ void store_sum(int row, int column, float sum) const {
    const Matrices& out = a.out;
    const bool last_head = matrix % out.heads == out.heads - 1;
    const int end = out.columns + (last_head ? out.tensor.pitch - out.tensor.channels : 0);
    row += first_row;
    column += first_column;
    if (row >= out.rows || column >= end) return;
    const int start = matrix_start(out, blockIdx.y, matrix);
    store<1>(out.tensor, start + row * out.tensor.pitch + column, {{a.scale * sum}});
  }
};

// A tile in shared memory, as [line][k].
template <typename Element, int Pitch>
struct StagedTile {
  Element* start;

  __device__ Element& at(int line, int k) const { return start[line * Pitch + k]; }
  __device__ void operator()(int line, int k, float value) const {
    static_assert(2 * kProductSide * Pitch * sizeof(Element) <= kProductSharedBytes);
    at(line, k) = sizeof(Element) == 2 ? Element(pack_halves(value, 0)) : Element(value);
  }
  __device__ StagedTile next() const { return {start + kProductSide * Pitch}; }
};

// A thread has 8 rows × 4 columns, spread over the tile.
extern "C" __global__ void __launch_bounds__(kProductThreads)
    product_float(const ProductArguments a) {
  const ProductTile tile(a);
  const StagedTile<float, kProductDepth + 1> left{reinterpret_cast<float*>(dynamic_shared())};
  const auto right = left.next();
  const int row = threadIdx.x / 16, column = threadIdx.x % 16;
  float sums[8][4] = {};
  for (int first_k = 0; first_k < a.depth; first_k += kProductDepth) {
    tile.stage_both(first_k, left, right);
    for (int k = 0; k < min(kProductDepth, a.depth - first_k); ++k) {
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        float& sum = sums[i / 4][i % 4];
        sum = fmaf(left.at(row + i / 4 * 8, k), right.at(column + i % 4 * 16, k), sum);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    tile.store_sum(row + i / 4 * 8, column + i % 4 * 16, sums[i / 4][i % 4]);
  }
}

#if COLEP_TENSOR_CORES

// A warp has 16 rows × all the tile's columns.
extern "C" __global__ void __launch_bounds__(kProductThreads)
    product_mma(const ProductArguments a) {
  constexpr int kPitch = kProductDepth + 8;  // eight lines then lie in different banks
  const ProductTile tile(a);
  const StagedTile<uint16_t, kPitch> left{reinterpret_cast<uint16_t*>(dynamic_shared())};
  const auto right = left.next();
  const int lane = threadIdx.x % 32, warp_row = threadIdx.x / 32 * 16;
  float sums[kProductSide / 8][4] = {};
  for (int first_k = 0; first_k < a.depth; first_k += kProductDepth) {
    tile.stage_both(first_k, left, right);
#pragma unroll
    for (int k = 0; k < kProductDepth; k += 16) {
      uint32_t rows[4];
      load_matrices(rows, row_fragments(&left.at(warp_row, k), kPitch));
#pragma unroll
      for (int pair = 0; pair < kProductSide / 16; ++pair) {
        uint32_t columns[4];
        load_matrices(columns, column_fragments(&right.at(16 * pair, k), kPitch));
        multiply_add_pair(sums[2 * pair], sums[2 * pair + 1], rows, columns);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kProductSide / 2; ++i) {
    const int matrix = i / 4, lower = i / 2 % 2, odd = i % 2;
    tile.store_sum(warp_row + 8 * lower + lane / 4, 8 * matrix + lane % 4 * 2 + odd,
                   sums[matrix][i % 4]);
  }
}

#endif  // COLEP_TENSOR_CORES
