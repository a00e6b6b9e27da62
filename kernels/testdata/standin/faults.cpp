// Makes colep's own kernels go wrong on request, by changing what they read or
// have written. The kernels themselves hold no hook for it.
#include <algorithm>
#include <cstring>

#include "../../cuda/arguments.h"
#include "driver.h"

namespace standin {
namespace {

template <typename T>
T *at(Address address) {
  return reinterpret_cast<T *>(address);
}

// Runs a launch on a table that `change` has altered, and then puts the table back.
template <typename T, typename Change>
CUresult run_on_changed(const Launch &launch, Address address, size_t count, Change change) {
  T *table = at<T>(address);
  const std::vector<T> sound(table, table + count);
  change(table);
  const CUresult outcome = run(launch);
  std::copy(sound.begin(), sound.end(), table);
  return outcome;
}

CUresult run_noise(const Launch &launch, NoiseArguments &a, const std::string &fault) {
  const Batch &batch = a.batch;
  if (fault == "half-noise") a.sigma /= 2;
  if (fault == "reused-noise") {
    const size_t images = batch.first_image + (batch.skip + batch.samples - 1) / batch.draws + 1;
    return run_on_changed<Image>(launch, batch.images, images, [&](Image *table) {
      for (size_t i = 1; i < images; i += 2) table[i].index = table[i - 1].index;
    });
  }
  const CUresult outcome = run(launch);
  const size_t bytes = size_t(a.out.stride) * (a.out.is_half ? 2 : 4);
  for (int sample = 1; fault == "repeated-draw" && sample < batch.samples; sample++) {
    char *copy = at<char>(a.out.data) + sample * bytes;
    if ((batch.skip + sample) % batch.draws == 2) memcpy(copy, copy - bytes, bytes);
  }
  return outcome;
}

CUresult run_statistics(const Launch &launch, const StatisticsArguments &a,
                        const std::string &fault) {
  if (fault == "shifted-bins" && a.edges) {
    return run_on_changed<float>(launch, a.edges, kBins, [](float *edges) {
      std::fill(std::shift_left(edges, edges + kBins, 2), edges + kBins, 1.f);
    });
  }
  if (fault == "wrong-column") {
    return run_on_changed<int32_t>(launch, a.sources, a.columns, [&](int32_t *sources) {
      std::rotate(sources, sources + 1, sources + a.columns);
    });
  }
  const CUresult outcome = run(launch);
  for (int i = 0; fault == "repeated-bin" && a.listed && i < a.images * a.columns; i++) {
    const size_t image = a.batch.first_image + i / a.columns;
    uint16_t *list = at<uint16_t>(a.histograms) +
                     (image * a.lists_stride + a.first_list + i % a.columns) * a.batch.draws;
    std::fill(list, list + a.batch.draws, list[0]);
  }
  return outcome;
}

}  // namespace

CUresult run_with_faults(Launch launch) {
  const std::string name = launch.kernel->name, idle = text_setting("IDLE");
  if (idle == name || idle == "all") return CUDA_SUCCESS;
  if (name.starts_with("noise_")) {
    auto *arguments = reinterpret_cast<NoiseArguments *>(launch.arguments[0].data());
    return run_noise(launch, *arguments, text_setting("FAULT"));
  }
  if (name == "statistics") {
    auto *arguments = reinterpret_cast<StatisticsArguments *>(launch.arguments[0].data());
    return run_statistics(launch, *arguments, text_setting("FAULT"));
  }
  return run(launch);
}

}  // namespace standin
