// softmax(scale·Q·Kᵀ)·V on tensor cores, without the scores ever reaching memory.
//
// A block has kAttentionTile queries of one head, 16 to a warp, and meets the keys
// a tile at a time. Each row keeps its largest score so far, and rescales its
// sums when that grows (Milakov and Gimelshein, 2018; Dao et al., 2022). Scores
// and sums are float32; only the weights of the values are rounded to fp16.
#include "matrices.cuh"

#if COLEP_TENSOR_CORES

// Heads have at most Width channels. A lane holds two rows, eight apart.
template <int Width>
struct Attention {
  static constexpr int kPitch = Width + 8;  // eight lines then lie in different banks
  static constexpr int kKeyPairs = kAttentionTile / 16;

  const AttentionArguments& a;
  uint32_t queries[Width / 16][4];
  float scores[2 * kKeyPairs][4], sums[Width / 8][4];
  float largest[2], total[2];  // total is of the lane's own columns

  __device__ int matrix() { return blockIdx.x / a.tiles; }
  __device__ int first_query() { return blockIdx.x % a.tiles * kAttentionTile; }
  __device__ int warp_row() { return threadIdx.x / 32 * 16; }
  __device__ int own_column() { return threadIdx.x % 4 * 2; }

  // Shared memory holds a tile of the queries, one of the keys and one of the values.
  enum Tile { kQueries, kKeys, kValues };
  __device__ uint16_t* at(Tile tile, int line, int channel) {
    line += static_cast<int>(tile) * kAttentionTile;
    return reinterpret_cast<uint16_t*>(dynamic_shared()) + line * kPitch + channel;
  }

  // What lies outside the matrix becomes zeros.
  __device__ __forceinline__ void start_copy(Tile tile, const Matrices& m, int first_row) {
    const uint16_t* start =
        pointer<const uint16_t>(m.tensor.data) + matrix_start(m, blockIdx.y, matrix());
#pragma unroll
    for (int first = 0; first < kAttentionTile * Width / 8; first += kAttentionThreads) {
      const unsigned i = first + threadIdx.x;
      const int line = i / (Width / 8), channel = i % (Width / 8) * 8;
      const bool inside = first_row + line < m.rows && channel < m.columns;
      const int offset = inside ? (first_row + line) * m.tensor.pitch + channel : 0;
      copy_async(shared_address(at(tile, line, channel)), start + offset, inside);
    }
    commit_copies();
  }

  // Scores the tile's first so many keys. The others get −∞.
  __device__ __forceinline__ void score(int keys) {
#pragma unroll
    for (int i = 0; i < 8 * kKeyPairs; ++i) scores[i / 4][i % 4] = 0;
#pragma unroll
    for (int pair = 0; pair < kKeyPairs; ++pair) {
      if (16 * pair >= keys) continue;
#pragma unroll
      for (int k = 0; k < Width / 16; ++k) {
        uint32_t columns[4];
        load_matrices(columns, column_fragments(at(kKeys, 16 * pair, 16 * k), kPitch));
        multiply_add_pair(scores[2 * pair], scores[2 * pair + 1], queries[k], columns);
      }
    }
#pragma unroll
    for (int i = 0; i < 8 * kKeyPairs; ++i) {
      const int key = i / 4 * 8 + own_column() + i % 2;
      scores[i / 4][i % 4] = key < keys ? a.scale * scores[i / 4][i % 4] : -INFINITY;
    }
  }

  // Turns a row's scores into weights. The four lanes that share it agree on its largest.
  __device__ __forceinline__ void weigh(int row) {
    float top = largest[row];
#pragma unroll
    for (int i = 0; i < 4 * kKeyPairs; ++i) top = fmaxf(top, scores[i / 2][2 * row + i % 2]);
    top = fmaxf(top, __shfl_xor_sync(~0u, top, 1));
    top = fmaxf(top, __shfl_xor_sync(~0u, top, 2));
    const float decay = fast_exp(largest[row] - top);
    largest[row] = top;
    total[row] *= decay;
#pragma unroll
    for (int i = 0; i < Width / 4; ++i) sums[i / 2][2 * row + i % 2] *= decay;
#pragma unroll
    for (int i = 0; i < 4 * kKeyPairs; ++i) {
      float& score = scores[i / 2][2 * row + i % 2];
      score = fast_exp(score - top);
      total[row] += score;
    }
  }

  // Two matrices of scores lie in the lanes just as one left operand must.
  __device__ __forceinline__ void add_values(int keys) {
#pragma unroll
    for (int pair = 0; pair < kKeyPairs; ++pair) {
      if (16 * pair >= keys) continue;
      const auto &left = scores[2 * pair], &right = scores[2 * pair + 1];
      const uint32_t weights[4] = {
          pack_halves(left[0], left[1]), pack_halves(left[2], left[3]),
          pack_halves(right[0], right[1]), pack_halves(right[2], right[3])};
#pragma unroll
      for (int c = 0; c < Width / 16; ++c) {
        uint32_t values[4];
        load_transposed(values, row_fragments(at(kValues, 16 * pair, 16 * c), kPitch));
        multiply_add_pair(sums[2 * c], sums[2 * c + 1], weights, values);
      }
    }
  }

  __device__ __forceinline__ void store_row(int row) {
    float whole = total[row] + __shfl_xor_sync(~0u, total[row], 1);
    whole += __shfl_xor_sync(~0u, whole, 2);
    const int query = first_query() + warp_row() + 8 * row + threadIdx.x % 32 / 4;
    const int start = matrix_start(a.out, blockIdx.y, matrix()) + query * a.out.tensor.pitch;
    const float share = 1 / whole;
#pragma unroll
    for (int i = 0; i < Width / 8; ++i) {
      if (query >= a.out.rows || 8 * i >= a.out.columns) continue;
      store<2>(a.out.tensor, start + 8 * i + own_column(),
               {{sums[i][2 * row] * share, sums[i][2 * row + 1] * share}});
    }
  }

  __device__ __forceinline__ void run() {
    const bool has_queries = first_query() + warp_row() < a.queries.rows;
    largest[0] = largest[1] = -INFINITY;
    start_copy(kQueries, a.queries, first_query());
    start_copy(kKeys, a.keys, 0);
    wait_copies<1>();
    __syncthreads();
#pragma unroll
    for (int k = 0; k < Width / 16; ++k) {
      load_matrices(queries[k], row_fragments(at(kQueries, warp_row(), 16 * k), kPitch));
    }
    // The values arrive while the keys are used, and the next keys while the values are.
    for (int first = 0; first < a.keys.rows; first += kAttentionTile) {
      const int keys = a.keys.rows - first;
      wait_copies<0>();
      __syncthreads();
      start_copy(kValues, a.values, first);
      if (has_queries) {
        score(keys);
        weigh(0);
        weigh(1);
      }
      wait_copies<0>();
      __syncthreads();
      if (keys > kAttentionTile) start_copy(kKeys, a.keys, first + kAttentionTile);
      if (has_queries) add_values(keys);
    }
    store_row(0);
    store_row(1);
  }
};

#define COLEP_ATTENTION(width)                                    \
  extern "C" __global__ void __launch_bounds__(kAttentionThreads) \
      attention_mma_##width(const AttentionArguments a) {         \
    Attention<width>{a}.run();                                    \
  }

COLEP_ATTENTION(32)
COLEP_ATTENTION(64)
COLEP_ATTENTION(128)

#endif  // COLEP_TENSOR_CORES
