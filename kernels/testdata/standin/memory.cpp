// Allocations and copies. Addresses are never reused and have gaps between
// them, so that a stale or stray pointer always misses.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "driver.h"

namespace standin {
namespace {

constexpr size_t kArenaSize = size_t(1) << 40, kPage = 1 << 20;
constexpr size_t kAlignment = 256;  // all that the driver promises

void *reserve(void *where, size_t size, int protection) {
  return mmap(where, size, protection,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (where ? MAP_FIXED : 0), -1, 0);
}

char *const arena = static_cast<char *>(reserve(nullptr, kArenaSize, PROT_NONE));
const Allocation *page_owners[kArenaSize / kPage];
size_t next_page = 1;
std::map<const void *, Allocation> allocations;
Trigger allocation_failure{"FAIL_ALLOCATION"}, download_budget{"DOWNLOAD_BYTES"};

size_t pages_for(size_t size) { return (kAlignment + size + kPage - 1) / kPage; }

size_t free_bytes(CUdevice device) {
  size_t used = 0;
  for (const auto &[begin, allocation] : allocations) {
    if (!allocation.pinned && allocation.context->device == device) used += allocation.size;
  }
  return memory_size() - std::min(used, memory_size());
}

CUresult allocate(void **address, size_t size, bool pinned) {
  Call call;
  if (call.error) return call.error;
  if (size == 0) return refuse(CUDA_ERROR_INVALID_VALUE, "an allocation of 0 bytes");
  const size_t largest = setting("LARGEST_ALLOCATION", free_bytes(call.context->device));
  if (!pinned && (allocation_failure.fires() || size > largest ||
                  size > free_bytes(call.context->device))) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  const size_t pages = pages_for(size);
  char *first_page = arena + next_page * kPage;
  if (arena == MAP_FAILED || next_page + pages >= kArenaSize / kPage ||
      reserve(first_page, pages * kPage, PROT_READ | PROT_WRITE) == MAP_FAILED) {
    return refuse(CUDA_ERROR_OUT_OF_MEMORY, "the host has no address space left");
  }
  char *begin = first_page + kAlignment;
  memset(begin, kPoison, size);
  allocations[begin] = {begin, size, call.context, pinned};
  std::fill_n(page_owners + next_page, pages, &allocations[begin]);
  next_page += pages + 1;
  *address = begin;
  return CUDA_SUCCESS;
}

void discard(Allocation allocation) {
  const size_t page = (allocation.begin - arena) / kPage, pages = pages_for(allocation.size);
  std::fill_n(page_owners + page, pages, nullptr);
  reserve(arena + page * kPage, pages * kPage, PROT_NONE);
  allocations.erase(allocation.begin);
}

CUresult deallocate(void *address, bool pinned) {
  Call call;
  if (call.error) return call.error;
  const auto found = allocations.find(address);
  if (found == allocations.end() || found->second.pinned != pinned) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "frees %p, which is not an allocation", address);
  }
  if (CUresult error = drain(call.context)) return error;
  discard(found->second);
  return CUDA_SUCCESS;
}

enum class Side { kHost, kDevice };

// check_range accepts any host memory but a range that overruns a pinned buffer.
CUresult check_range(CUcontext context, Side side, const void *address, size_t size) {
  const bool in_arena = uintptr_t(address) - uintptr_t(arena) < kArenaSize;
  if (size == 0 || (side == Side::kHost && !in_arena)) return CUDA_SUCCESS;
  const Allocation *allocation = allocation_of(address, size);
  if (allocation && allocation->context == context && allocation->pinned == (side == Side::kHost)) {
    return CUDA_SUCCESS;
  }
  return refuse(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %p are out of bounds", size, address);
}

// copy is as late as the driver's manual allows. Even a synchronous upload from
// pageable memory has only been staged when it returns.
CUresult copy(Side to, void *target, Side from, const void *source, size_t size, CUstream stream,
              bool synchronous) {
  Call call;
  if (call.error) return call.error;
  const auto queue = queue_of(call.context, stream);
  if (!queue) return CUDA_ERROR_INVALID_HANDLE;
  if (CUresult error = check_range(call.context, to, target, size)) return error;
  if (CUresult error = check_range(call.context, from, source, size)) return error;
  if (to == Side::kHost && download_budget.exceeded_by(size)) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "%zu more bytes to the host exceed the budget", size);
  }
  if (from == Side::kHost && !allocation_of(source, size)) {
    std::string staged(static_cast<const char *>(source), size);
    enqueue(queue, [target, size, staged = std::move(staged)] {
      memcpy(target, staged.data(), size);
    });
    return CUDA_SUCCESS;
  }
  enqueue(queue, [=] { memcpy(target, source, size); });
  const bool to_pageable = to == Side::kHost && !allocation_of(target, size);
  return to_pageable || (synchronous && to != from) ? drain(queue) : CUDA_SUCCESS;
}

template <typename Word>
CUresult fill(CUdeviceptr address, Word value, size_t count, CUstream stream) {
  Call call;
  if (call.error) return call.error;
  const auto queue = queue_of(call.context, stream);
  if (!queue) return CUDA_ERROR_INVALID_HANDLE;
  if (address % sizeof(Word)) return refuse(CUDA_ERROR_INVALID_VALUE, "a misaligned fill");
  Word *words = reinterpret_cast<Word *>(address);
  if (CUresult error = check_range(call.context, Side::kDevice, words, count * sizeof(Word))) {
    return error;
  }
  enqueue(queue, [=] { std::fill_n(words, count, value); });
  return CUDA_SUCCESS;
}

void *pointer(CUdeviceptr address) { return reinterpret_cast<void *>(address); }

}  // namespace

const Allocation *allocation_of(const void *address, size_t size) {
  const size_t offset = uintptr_t(address) - uintptr_t(arena);
  const Allocation *owner = offset < kArenaSize ? page_owners[offset / kPage] : nullptr;
  if (!owner || size > owner->size) return nullptr;
  return uintptr_t(address) - uintptr_t(owner->begin) <= owner->size - size ? owner : nullptr;
}

void free_allocations(CUcontext context) {
  for (const auto &[begin, allocation] : std::map(allocations)) {
    if (allocation.context == context) discard(allocation);
  }
}

}  // namespace standin

using namespace standin;

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  Call call;
  if (call.error) return call.error;
  *free = free_bytes(call.context->device);
  *total = memory_size();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  return allocate(reinterpret_cast<void **>(address), size, false);
}

CUresult cuMemAllocHost(void **address, size_t size) { return allocate(address, size, true); }

CUresult cuMemHostAlloc(void **address, size_t size, unsigned) {
  return allocate(address, size, true);
}

CUresult cuMemFree(CUdeviceptr address) { return deallocate(pointer(address), false); }
CUresult cuMemFreeHost(void *address) { return deallocate(address, true); }

CUresult cuMemcpyHtoD(CUdeviceptr target, const void *source, size_t size) {
  return copy(Side::kDevice, pointer(target), Side::kHost, source, size, nullptr, true);
}

CUresult cuMemcpyDtoH(void *target, CUdeviceptr source, size_t size) {
  return copy(Side::kHost, target, Side::kDevice, pointer(source), size, nullptr, true);
}

CUresult cuMemcpyDtoD(CUdeviceptr target, CUdeviceptr source, size_t size) {
  return cuMemcpyDtoDAsync(target, source, size, nullptr);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t size, CUstream stream) {
  return copy(Side::kDevice, pointer(target), Side::kHost, source, size, stream, false);
}

CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t size, CUstream stream) {
  return copy(Side::kHost, target, Side::kDevice, pointer(source), size, stream, false);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
  return copy(Side::kDevice, pointer(target), Side::kDevice, pointer(source), size, stream, false);
}

CUresult cuMemsetD8(CUdeviceptr address, unsigned char value, size_t count) {
  return fill(address, value, count, nullptr);
}

CUresult cuMemsetD32(CUdeviceptr address, unsigned value, size_t count) {
  return fill(address, value, count, nullptr);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream stream) {
  return fill(address, value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream) {
  return fill(address, value, count, stream);
}
