// Runs an ExecuTorch program for etinspect, which starts it and talks to it through stdin and stdout.
//
//     etinspect_runner none|timings|tensors THREADS SECONDS MODEL.pte [MODEL.ptd]
//
// It writes no file, and it ends when its stdin closes, so a job leaves nothing behind on a device.
// It calls only functions of ExecuTorch that take no standard containers, which rules out `Module`.
// A compiler with another C++ library than ExecuTorch's own, such as Zig, can therefore build it.

#include <executorch/extension/data_loader/mmap_data_loader.h>
#include <executorch/extension/flat_tensor/flat_tensor_data_map.h>
#include <executorch/extension/memory_allocator/malloc_memory_allocator.h>
#include <executorch/runtime/executor/program.h>
#include <executorch/runtime/platform/runtime.h>
#include <poll.h>
#include <pthread.h>

#include <cstdio>
#include <optional>

#include "channel.h"
#include "machine.h"
#include "tracer.h"

#ifndef ETINSPECT_NO_THREADPOOL
// ExecuTorch's wheels export these, but have no header for them.
namespace executorch::extension::threadpool {
class ThreadPool {
 public:
  size_t get_thread_count() const;
  bool _unsafe_reset_threadpool(uint32_t count);
};
ThreadPool* get_threadpool();
}  // namespace executorch::extension::threadpool
#endif

namespace etinspect {
namespace {

using namespace executorch::runtime;
using executorch::extension::FlatTensorDataMap;
using executorch::extension::MallocMemoryAllocator;
using executorch::extension::MmapDataLoader;

constexpr unsigned kSecondsToSendDump = 5;

Channel channel;
std::optional<Tracer> tracer;
pthread_t main_thread;

void send_dump() {
  auto dump = tracer ? tracer->get_etdump_data() : executorch::etdump::ETDumpResult{nullptr, 0};
  channel.reply(kDump, [&] {
    channel.write_blob(dump.buf, dump.size);
    channel.write_blob(tracer ? tracer->true_dtypes.data() : "", tracer ? tracer->true_dtypes.size() : 0);
    channel.write_number(peak_memory_bytes());
  });
}

[[noreturn]] void finish(int status) {
  send_dump();
  fflush(nullptr);
  _exit(status);
}

void check(Error error, const std::string& action) {
  if (error == Error::Ok) return;
  fprintf(stderr, "Failed to %s, error 0x%x\n", action.c_str(), static_cast<unsigned>(error));
  finish(kProgramFailed);
}

template <typename T>
T checked(Result<T> result, const std::string& action) {
  check(result.error(), action);
  return std::move(result.get());
}

// Sends what was traced before the crash. That allocates memory, which may deadlock here: hence the alarm.
void on_fatal_signal(int number) {
  alarm(kSecondsToSendDump);
  if (!channel.is_replying) send_dump();
  raise(number);
}

// A timeout, Ctrl-C and a lost connection all close stdin.
void* stop_when_stdin_closes(void*) {
  pollfd input{STDIN_FILENO, POLLRDHUP, 0};
  while (poll(&input, 1, -1) < 0) {
  }
  pthread_kill(main_thread, SIGTERM);
  sleep(kSecondsToSendDump);
  _exit(kDisconnected);
}

void prepare_to_be_stopped() {
  struct sigaction action {};
  action.sa_handler = on_fatal_signal;
  action.sa_flags = SA_RESETHAND;
  for (int number : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTERM}) sigaction(number, &action, nullptr);
  main_thread = pthread_self();
  pthread_t watcher;
  pthread_create(&watcher, nullptr, stop_when_stdin_closes, nullptr);
}

// Returns the number of threads in use. Asking for 0 leaves the choice to ExecuTorch.
size_t use_threads([[maybe_unused]] uint32_t count) {
#ifdef ETINSPECT_NO_THREADPOOL
  return 1;
#else
  auto* pool = executorch::extension::threadpool::get_threadpool();
  if (pool && count) pool->_unsafe_reset_threadpool(count);
  return pool ? pool->get_thread_count() : 1;
#endif
}

struct Call {
  std::string method;
  std::deque<Input> inputs;
};

// All methods use the same arenas, as they do in ExecuTorch's Python bindings. That is how they share buffers.
class LoadedProgram {
 public:
  LoadedProgram(const char* program_path, const char* data_path)
      : loader_(mapped(program_path)), program_(checked(Program::load(&loader_), "load the program")) {
    if (data_path) {
      data_loader_.emplace(mapped(data_path));
      data_.emplace(checked(FlatTensorDataMap::load(&*data_loader_), "load the .ptd file"));
    }
    for (size_t size : arena_sizes()) arenas_.emplace_back(size);
    for (auto& arena : arenas_) spans_.emplace_back(arena.data(), arena.size());
    planned_.emplace(Span<Span<uint8_t>>(spans_.data(), spans_.size()));
    memory_.emplace(&permanent_, &*planned_, &temporary_);
  }

  Method& method(const std::string& name) {
    if (auto known = methods_.find(name); known != methods_.end()) return known->second;
    auto loaded = program_.load_method(name.c_str(), &*memory_, tracer ? &*tracer : nullptr, data_ ? &*data_ : nullptr);
    Method& method = methods_.emplace(name, checked(std::move(loaded), "load method " + name)).first->second;
    allocate_unplanned_outputs(method);
    return method;
  }

  Method& execute(Call& call) {
    Method& called = method(call.method);
    std::vector<EValue> inputs;
    for (auto& input : call.inputs) inputs.push_back(input.fresh());
    check(called.set_inputs({inputs.data(), inputs.size()}), "set inputs for method " + call.method);
    check(called.execute(), "execute method " + call.method);
    return called;
  }

 private:
  static MmapDataLoader mapped(const char* path) {
    return checked(MmapDataLoader::from(path, MmapDataLoader::MlockConfig::NoMlock), std::string("open ") + path);
  }

  std::vector<size_t> arena_sizes() const {
    std::vector<size_t> sizes;
    for (size_t index = 0; index < program_.num_methods(); index++) {
      auto meta = checked(program_.method_meta(program_.get_method_name(index).get()), "read the program's methods");
      sizes.resize(std::max(sizes.size(), meta.num_memory_planned_buffers()));
      for (size_t arena = 0; arena < meta.num_memory_planned_buffers(); arena++) {
        sizes[arena] = std::max<size_t>(sizes[arena], meta.memory_planned_buffer_size(arena).get());
      }
    }
    return sizes;
  }

  void allocate_unplanned_outputs(Method& method) {
    for (size_t index = 0; index < method.outputs_size(); index++) {
      const EValue& output = method.get_output(index);
      if (!output.isTensor() || output.toTensor().const_data_ptr()) continue;
      auto meta = checked(method.method_meta().output_tensor_meta(index), "read an output's size");
      if (meta.is_memory_planned()) continue;
      auto& memory = outputs_.emplace_back(meta.nbytes());
      check(method.set_output_data_ptr(memory.data(), memory.size(), index), "allocate an output");
    }
  }

  MmapDataLoader loader_;
  Program program_;
  std::optional<MmapDataLoader> data_loader_;
  std::optional<FlatTensorDataMap> data_;
  std::deque<TensorMemory> arenas_, outputs_;
  std::vector<Span<uint8_t>> spans_;
  MallocMemoryAllocator permanent_, temporary_;
  std::optional<HierarchicalAllocator> planned_;
  std::optional<MemoryManager> memory_;
  std::map<std::string, Method> methods_;
};

void serve_run(LoadedProgram& program, unsigned seconds) {
  std::vector<Call> calls(channel.read_number());
  for (auto& call : calls) {
    call.method = channel.read_text();
    for (size_t count = channel.read_number(); count; count--) call.inputs.emplace_back(channel);
  }
  uint64_t rounds = channel.read_number();
  bool sends_outputs = channel.read_number();
  // Where the network is gone, stdin never closes.
  alarm(seconds);
  // Loading between two calls would show in their timings.
  for (auto& call : calls) program.method(call.method);
  for (; rounds; rounds--) {
    for (auto& call : calls) {
      Method& method = program.execute(call);
      if (!sends_outputs) continue;
      channel.reply(kOutputs, [&] {
        channel.write_number(method.outputs_size());
        for (size_t index = 0; index < method.outputs_size(); index++) channel.write_value(method.get_output(index));
      });
    }
  }
  alarm(0);
  channel.reply(kDone, [] {});
}

void greet(size_t threads) {
  channel.write_bytes(kGreeting, sizeof kGreeting - 1);
  for (const auto& text : {architecture(), cpu_features(), backend_names()}) channel.write_blob(text.data(), text.size());
  channel.write_number(threads);
}

}  // namespace
}  // namespace etinspect

int main(int count, char** arguments) {
  using namespace etinspect;
  if (count != 5 && count != 6) {
    fputs("etinspect starts this program. Name it there, as in --device 'adb?runner=PATH'.\n", stderr);
    return kBadUsage;
  }
  executorch::runtime::runtime_init();
  std::string tracing = arguments[1];
  if (tracing != "none") tracer.emplace(channel, tracing == "tensors");
  greet(use_threads(atoi(arguments[2])));
  prepare_to_be_stopped();
  // Without a .ptd, the last argument is the null pointer that ends the list.
  LoadedProgram program(arguments[4], arguments[5]);
  while (channel.read_number() == kRun) serve_run(program, atoi(arguments[3]));
  finish(0);
}
