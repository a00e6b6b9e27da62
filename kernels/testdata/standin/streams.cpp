// Streams and events. A wait runs only the work that it depends on, so a
// missing dependency shows as poisoned or stale data.
#include <algorithm>
#include <chrono>

#include "driver.h"

using Clock = std::chrono::steady_clock;

struct CUevent_st {
  CUcontext context;
  standin::Mark mark;
  std::shared_ptr<Clock::time_point> time;
};

namespace standin {
namespace {

Mark end_of(const std::shared_ptr<Queue> &queue) {
  return {queue, queue->finished + queue->pending.size()};
}

void reach(const Mark &mark) {
  while (mark.queue && mark.queue->finished < mark.tasks) {
    Queue &queue = *mark.queue;
    const Queue::Task &task = queue.pending.front();
    for (const Mark &earlier : task.after) reach(earlier);
    if (task.run && !queue.context->failure) task.run();
    queue.pending.pop_front();
    queue.finished++;
  }
}

}  // namespace

std::shared_ptr<Queue> queue_of(CUcontext context, CUstream stream) {
  if (!stream) return context->queues[0];
  for (const auto &queue : context->queues) {
    if (reinterpret_cast<CUstream>(queue.get()) == stream) return queue;
  }
  refuse(CUDA_ERROR_INVALID_HANDLE, "a stream that was destroyed, or is another context's");
  return nullptr;
}

void enqueue(const std::shared_ptr<Queue> &queue, std::function<void()> run, Mark after) {
  Queue::Task task{{std::move(after)}, std::move(run)};
  const auto &queues = queue->context->queues;
  for (const auto &other : queues) {
    const bool one_is_default = (queue == queues[0]) != (other == queues[0]);
    if (one_is_default && queue->blocking && other->blocking) task.after.push_back(end_of(other));
  }
  queue->pending.push_back(std::move(task));
}

CUresult drain(const std::shared_ptr<Queue> &queue) {
  reach(end_of(queue));
  return queue->context->failure;
}

CUresult drain(CUcontext context) {
  auto queues = context->queues;
  std::shuffle(queues.begin(), queues.end(), shuffler);
  for (const auto &queue : queues) drain(queue);
  return context->failure;
}

}  // namespace standin

using namespace standin;

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  Call call;
  if (call.error) return call.error;
  const bool blocking = !(flags & CU_STREAM_NON_BLOCKING);
  call.context->queues.push_back(std::make_shared<Queue>(Queue{call.context, blocking, {}}));
  *stream = reinterpret_cast<CUstream>(call.context->queues.back().get());
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  Call call;
  if (call.error) return call.error;
  const auto queue = queue_of(call.context, stream);
  return queue ? drain(queue) : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamDestroy(CUstream stream) {
  Call call;
  if (!stream) return CUDA_ERROR_INVALID_HANDLE;
  if (CUresult error = cuStreamSynchronize(stream)) return error;
  std::erase(call.context->queues, queue_of(call.context, stream));
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  Call call;
  if (call.error) return call.error;
  const auto queue = queue_of(call.context, stream);
  if (!queue || !event || !event->context) return CUDA_ERROR_INVALID_HANDLE;
  enqueue(queue, nullptr, event->mark);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned) {
  Call call;
  if (call.error) return call.error;
  *event = new CUevent_st{call.context, {}, nullptr};
  return CUDA_SUCCESS;
}

// The event itself is kept, so that using it again gives an error and no crash.
CUresult cuEventDestroy(CUevent event) {
  Call call;
  if (call.error) return call.error;
  if (!event || !event->context) return CUDA_ERROR_INVALID_HANDLE;
  *event = {};
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  Call call;
  if (call.error) return call.error;
  const auto queue = queue_of(call.context, stream);
  if (!queue || !event || event->context != call.context) return CUDA_ERROR_INVALID_HANDLE;
  event->time = std::make_shared<Clock::time_point>();
  enqueue(queue, [time = event->time] { *time = Clock::now(); });
  event->mark = end_of(queue);
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  std::lock_guard lock(driver_lock);
  if (!event || !event->context) return CUDA_ERROR_INVALID_HANDLE;
  reach(event->mark);
  return event->context->failure;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  for (CUevent event : {start, end}) {
    if (CUresult error = cuEventSynchronize(event)) return error;
    if (!event->time) return CUDA_ERROR_INVALID_HANDLE;
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return CUDA_SUCCESS;
}
