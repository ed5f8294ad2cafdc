// ExecuTorch's tracer, made to send each tensor away as it comes and to take every dtype.
#pragma once

#include <executorch/devtools/etdump/etdump_flatcc.h>

#include <deque>
#include <map>
#include <tuple>

#include "channel.h"

namespace etinspect {

using executorch::runtime::DelegateDebugIntId;
using executorch::runtime::LoggedEValueType;
using executorch::runtime::Result;

// Stands in for the debug buffer. Bytes that were sent before get their earlier offset.
class StreamingSink : public executorch::etdump::DataSinkBase {
 public:
  struct Expected {
    size_t size;
    bool may_be_shared;
  };

  explicit StreamingSink(Channel& channel) : channel_(channel) {}

  // The tensors that are about to be written. The size that `write` is told may be that of a stand-in.
  std::deque<Expected> expected;

  Result<size_t> write(const void* data, size_t) override {
    auto [size, may_be_shared] = expected.front();
    expected.pop_front();
    size_t offset = used_ + -used_ % kAlignment;
    if (may_be_shared) {
      auto [known, is_new] = offsets_.emplace(fingerprint(data, size), offset);
      if (!is_new) return size_t{known->second};
    }
    channel_.reply(kLoggedBytes, [&, size = size] {
      channel_.write_number(offset);
      channel_.write_blob(data, size);
    });
    used_ = offset + size;
    return offset;
  }

  size_t get_used_bytes() const override { return used_; }

 private:
  using Fingerprint = std::tuple<size_t, uint64_t, uint64_t>;
  static constexpr size_t kAlignment = 64;

  // A bijection in which each bit of the argument affects every bit of the result.
  static uint64_t scrambled(uint64_t bits, uint64_t odd_factor) {
    bits = (bits ^ bits >> 32) * odd_factor;
    bits = (bits ^ bits >> 29) * odd_factor;
    return bits ^ bits >> 32;
  }

  // Earlier bytes have left the device, so they cannot be compared. Two independent 64-bit hashes stand for them.
  static Fingerprint fingerprint(const void* data, size_t size) {
    uint64_t first = 1, second = 2;
    auto add = [&](size_t at, size_t length) {
      uint64_t word = 0;
      memcpy(&word, static_cast<const char*>(data) + at, length);
      first = scrambled((first ^ word) + at, 0x9e3779b97f4a7c15);
      second = scrambled((second + word) ^ at, 0xbf58476d1ce4e5b9);
    };
    size_t at = 0;
    for (; at + 8 <= size; at += 8) add(at, 8);
    add(at, size - at);
    return {size, first, second};
  }

  Channel& channel_;
  size_t used_ = 0;
  std::map<Fingerprint, size_t> offsets_;
};

// ETDumpGen corrupts its dump on a dtype that it cannot describe, such as float16 in ExecuTorch 1.5.1.
// So every tensor is logged as Bits16, and etinspect writes the true dtypes into the dump afterwards.
class Tracer : public executorch::etdump::ETDumpGen {
 public:
  Tracer(Channel& channel, bool logs_tensors) : sink_(channel), logs_tensors_(logs_tensors) {
    if (!logs_tensors) return;
    set_data_sink(&sink_);
    set_event_tracer_debug_level(executorch::runtime::EventTracerDebugLogLevel::kIntermediateOutputs);
  }

  // A byte for each logged tensor, in order.
  std::string true_dtypes;

  Result<bool> log_evalue(const EValue& value, LoggedEValueType type) override {
    // An output gets bytes of its own. That it occurs twice is how a debug buffer is matched to its dump.
    bool may_be_shared = type != LoggedEValueType::kProgramOutput;
    if (value.isTensor()) return ETDumpGen::log_evalue(EValue(stand_ins(value.toTensor(), may_be_shared)[0]), type);
    if (value.isTensorList()) {
      auto tensors = stand_ins(value.toTensorList(), may_be_shared);
      std::vector<EValue> values(tensors.begin(), tensors.end());
      std::vector<EValue*> pointers;
      for (auto& each : values) pointers.push_back(&each);
      if (tensors.empty()) return ETDumpGen::log_evalue(value, type);
      executorch::runtime::BoxedEvalueList<Tensor> list(pointers.data(), tensors.data(), tensors.size());
      return ETDumpGen::log_evalue(EValue(&list), type);
    }
    // ETDumpGen aborts on any other kind of value.
    if (value.isInt() || value.isDouble() || value.isBool()) return ETDumpGen::log_evalue(value, type);
    return false;
  }

  using ETDumpGen::log_intermediate_output_delegate;

  Result<bool> log_intermediate_output_delegate(const char* name, DelegateDebugIntId id, const Tensor& tensor) override {
    if (!will_log(name, id)) return false;
    return ETDumpGen::log_intermediate_output_delegate(name, id, stand_ins(tensor, true)[0]);
  }

  Result<bool> log_intermediate_output_delegate(
      const char* name, DelegateDebugIntId id, const ArrayRef<Tensor> list) override {
    if (!will_log(name, id)) return false;
    auto tensors = stand_ins(list, true);
    return ETDumpGen::log_intermediate_output_delegate(name, id, ArrayRef<Tensor>(tensors.data(), tensors.size()));
  }

 private:
  // ETDumpGen refuses a delegate's tensor unless it has either a name or a number.
  bool will_log(const char* name, DelegateDebugIntId id) const {
    return logs_tensors_ && (name == nullptr) != (id == executorch::runtime::kUnsetDelegateDebugIntId);
  }

  // They are valid until the next call.
  std::vector<Tensor> stand_ins(ArrayRef<Tensor> tensors, bool may_be_shared) {
    std::vector<Tensor> result;
    stand_ins_.clear();
    for (const Tensor& tensor : tensors) {
      true_dtypes.push_back(static_cast<char>(tensor.scalar_type()));
      if (tensor.nbytes()) sink_.expected.push_back({tensor.nbytes(), may_be_shared});
      result.emplace_back(&stand_ins_.emplace_back(
          ScalarType::Bits16,
          tensor.dim(),
          const_cast<TensorImpl::SizesType*>(tensor.sizes().data()),
          tensor.mutable_data_ptr(),
          const_cast<TensorImpl::DimOrderType*>(tensor.dim_order().data()),
          const_cast<TensorImpl::StridesType*>(tensor.strides().data())));
    }
    return result;
  }

  StreamingSink sink_;
  bool logs_tensors_;
  std::deque<TensorImpl> stand_ins_;
};

}  // namespace etinspect
