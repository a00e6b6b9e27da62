// The steps that sum over a set of elements, always in float32 and in a fixed
// order: normalisation, its gradient, softmax, and channels' means. Each pass
// reads the set anew, which after the first is in the cache.
#include "element.cuh"

// The channels of one pixel, shared N at a time among a.team neighbouring lanes.
template <int N>
struct PixelSet {
  const MapArguments& a;
  Element pixel;

  __device__ explicit PixelSet(const MapArguments& a)
      : a(a), pixel(element_of_pixel(a.out, thread_in_grid() / a.team, 0)) {}
  __device__ int size() const { return a.out.channels; }

  // Lanes past the batch visit nothing, but take part in the sums.
  template <typename Visit>
  __device__ __forceinline__ void each_from(int from, int to, Visit visit) const {
    if (pixel.sample >= a.samples) return;
    for (int c = from + threadIdx.x % a.team * N; c < to; c += a.team * N) {
      visit(Element{pixel.sample, pixel.y, pixel.x, c});
    }
  }
  template <typename Visit>
  __device__ __forceinline__ void each(Visit visit) const {
    each_from(0, a.out.channels, visit);
  }
  __device__ __forceinline__ void clear_padding() const {
    each_from(a.out.channels, a.out.pitch, [&](Element e) { store_at(a.out, e, filled<N>(0)); });
  }

  template <typename Combine>
  __device__ __forceinline__ float combined(float value, Combine combine) const {
    for (int distance = a.team / 2; distance > 0; distance /= 2) {
      value = combine(value, __shfl_xor_sync(~0u, value, distance));
    }
    return value;
  }
  __device__ __forceinline__ float sum(float value) const {
    return combined(value, [](float x, float y) { return x + y; });
  }
};

// A group of channels over all of a sample's pixels, which a block shares.
template <int N>
struct GroupSet {
  const MapArguments& a;

  __device__ explicit GroupSet(const MapArguments& a) : a(a) {}
  __device__ int channels() const { return a.out.channels / a.groups; }
  __device__ int size() const { return a.out.height * a.out.width * channels(); }

  template <typename Visit>
  __device__ __forceinline__ void each_from(int from, int to, Visit visit) const {
    const unsigned chunks = (to - from) / N, pixels = a.out.height * a.out.width;
    for (unsigned i = threadIdx.x; i < pixels * chunks; i += blockDim.x) {
      // Offsets are linear in x, so the sample is read as one long row.
      visit(Element{int(blockIdx.y), 0, int(i / chunks), int(from + i % chunks * N)});
    }
  }
  template <typename Visit>
  __device__ __forceinline__ void each(Visit visit) const {
    each_from(blockIdx.x * channels(), (blockIdx.x + 1) * channels(), visit);
  }
  __device__ __forceinline__ void clear_padding() const {
    if (blockIdx.x != 0) return;
    each_from(a.out.channels, a.out.pitch, [&](Element e) { store_at(a.out, e, filled<N>(0)); });
  }
  __device__ __forceinline__ float sum(float value) const { return sum_over_block(value); }
};

// The sum over a set of term(x, y), where x and y come from two tensors.
template <int N, typename Set, typename Term>
__device__ __forceinline__ float sum_of(const Set& set, const Tensor& xs, const Tensor& ys,
                                        Term term) {
  float sum = 0;
  set.each([&](Element e) {
    const Channels<N> x = load_at<N>(xs, e), y = load_at<N>(ys, e);
#pragma unroll
    for (int i = 0; i < N; ++i) sum += term(x.at[i], y.at[i]);
  });
  return set.sum(sum);
}

// Maps a set's elements to a mean of 0 and a variance of 1.
struct Standard {
  float mean, scale;

  __device__ float operator()(float x) const { return (x - mean) * scale; }
};

template <int N, typename Set>
__device__ __forceinline__ Standard standard_of(const Set& set, const Tensor& t) {
  const float mean = sum_of<N>(set, t, t, [](float x, float) { return x; }) / set.size();
  const float squares =
      sum_of<N>(set, t, t, [mean](float x, float) { return (x - mean) * (x - mean); });
  return {mean, 1 / sqrtf(squares / set.size() + set.a.epsilon)};
}

template <int N, template <int> class Set>
__device__ __forceinline__ void normalize(const MapArguments& a) {
  const Set<N> set(a);
  const Standard standard = standard_of<N>(set, a.in);
  set.each([&](Element e) {
    Channels<N> v = load_at<N>(a.in, e);
#pragma unroll
    for (int i = 0; i < N; ++i) v.at[i] = standard(v.at[i]);
    store_affine(a, e, v);
  });
  set.clear_padding();
}

// (d − mean(d) − z·mean(d·z))·scale, where z is the second operand standardised.
template <int N, template <int> class Set>
__device__ __forceinline__ void normalize_gradient(const MapArguments& a) {
  const Set<N> set(a);
  const Standard z = standard_of<N>(set, a.second);
  const float mean = sum_of<N>(set, a.in, a.in, [](float d, float) { return d; }) / set.size();
  const float along =
      sum_of<N>(set, a.in, a.second, [z](float d, float x) { return d * z(x); }) / set.size();
  set.each([&](Element e) {
    Channels<N> d = load_at<N>(a.in, e);
    const Channels<N> x = load_at<N>(a.second, e);
#pragma unroll
    for (int i = 0; i < N; ++i) d.at[i] = (d.at[i] - mean - z(x.at[i]) * along) * z.scale;
    store_at(a.out, e, d);
  });
  set.clear_padding();
}

template <int N>
__device__ __forceinline__ void softmax(const MapArguments& a) {
  const PixelSet<N> set(a);
  float largest = -INFINITY;
  set.each([&](Element e) {
    const Channels<N> v = load_at<N>(a.in, e);
#pragma unroll
    for (int i = 0; i < N; ++i) largest = fmaxf(largest, v.at[i]);
  });
  largest = set.combined(largest, [](float x, float y) { return fmaxf(x, y); });
  const float total = sum_of<N>(set, a.in, a.in, [=](float x, float) { return expf(x - largest); });
  set.each([&](Element e) {
    Channels<N> v = load_at<N>(a.in, e);
#pragma unroll
    for (int i = 0; i < N; ++i) v.at[i] = expf(v.at[i] - largest) / total;
    store_at(a.out, e, v);
  });
  set.clear_padding();
}

COLEP_MAP(layer_norm, normalize<N, PixelSet>)
COLEP_MAP(group_norm, normalize<N, GroupSet>)
COLEP_MAP(layer_norm_gradient, normalize_gradient<N, PixelSet>)
COLEP_MAP(group_norm_gradient, normalize_gradient<N, GroupSet>)
COLEP_MAP(softmax, softmax<N>)

// The mean of each channel, in fp16. A block has kMeanChannels channels of one
// sample, and its threads share the pixels.
extern "C" __global__ void channel_means(const MapArguments a) {
  constexpr int kChunks = kMeanChannels / 8;
  const int own = threadIdx.x % kChunks * 8, c = blockIdx.x * kMeanChannels + own;
  const int sample = blockIdx.y, pixels = a.in.height * a.in.width, teams = blockDim.x / kChunks;
  Channels<8> sums = filled<8>(0);
  if (c < a.in.channels) {
#pragma unroll 4
    for (int pixel = threadIdx.x / kChunks; pixel < pixels; pixel += teams) {
      const Channels<8> v = load_at<8>(a.in, {sample, 0, pixel, c});
#pragma unroll
      for (int i = 0; i < 8; ++i) sums.at[i] += v.at[i];
    }
  }
  float* of_teams = reinterpret_cast<float*>(dynamic_shared());  // [team][channel]
  float* of_own_team = of_teams + threadIdx.x / kChunks * kMeanChannels;
#pragma unroll
  for (int i = 0; i < 8; ++i) of_own_team[own + i] = sums.at[i];
  __syncthreads();
  const int channel = blockIdx.x * kMeanChannels + threadIdx.x;
  if (threadIdx.x >= kMeanChannels || channel >= a.in.channels) return;
  float total = 0;
  for (int team = 0; team < teams; ++team) total += of_teams[team * kMeanChannels + threadIdx.x];
  store_at<1>(a.out, {sample, 0, 0, channel}, {{total / pixels}});
}
