// The connection to etinspect: requests arrive on stdin, and replies leave on stdout.
// ../protocol.py describes the messages, and is the other end.
#pragma once

#include <executorch/runtime/core/evalue.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

namespace etinspect {

using executorch::aten::ArrayRef;
using executorch::aten::ScalarType;
using executorch::aten::Tensor;
using executorch::aten::TensorImpl;
using executorch::runtime::EValue;

constexpr char kGreeting[] = "etinspect runner, protocol 1\n";
constexpr int kProgramFailed = 1, kBadUsage = 2, kDisconnected = 3;
enum Request : uint64_t { kRun = 1, kFinish };
enum Reply : uint64_t { kLoggedBytes = 1, kOutputs, kDone, kDump };
enum ValueKind : uint64_t { kNone, kTensor, kInt, kDouble, kBool, kString };

// Zeroed memory for tensors. Some kernels read a few bytes past the end of their input.
class TensorMemory {
 public:
  explicit TensorMemory(size_t size = 0) : bytes_(size + 2 * kAlignment), size_(size) {}
  uint8_t* data() { return bytes_.data() + -reinterpret_cast<uintptr_t>(bytes_.data()) % kAlignment; }
  size_t size() const { return size_; }

 private:
  static constexpr size_t kAlignment = 64;
  std::vector<uint8_t> bytes_;
  size_t size_;
};

class Channel {
 public:
  // Whatever a backend prints to stdout goes to the log, so that it cannot corrupt a reply.
  Channel() : replies_(dup(STDOUT_FILENO)) { dup2(STDERR_FILENO, STDOUT_FILENO); }

  // True while a reply is half sent. A signal handler must not start another one then.
  volatile sig_atomic_t is_replying = false;

  void read_bytes(void* data, size_t size) {
    for (auto* at = static_cast<char*>(data); size;) {
      ssize_t count = read(STDIN_FILENO, at, size);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) _exit(kDisconnected);
      at += count, size -= count;
    }
  }

  template <typename T = uint64_t>
  T read_number() {
    T number;
    read_bytes(&number, sizeof number);
    return number;
  }

  std::string read_text() {
    std::string text(read_number(), '\0');
    read_bytes(text.data(), text.size());
    return text;
  }

  void write_bytes(const void* data, size_t size) {
    for (auto* at = static_cast<const char*>(data); size;) {
      ssize_t count = write(replies_, at, size);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) _exit(kDisconnected);
      at += count, size -= count;
    }
  }

  void write_number(uint64_t number) { write_bytes(&number, sizeof number); }

  void write_blob(const void* data, size_t size) {
    write_number(size);
    write_bytes(data, size);
  }

  template <typename WriteContent>
  void reply(Reply kind, WriteContent write_content) {
    is_replying = true;
    write_number(kind);
    write_content();
    is_replying = false;
  }

  void write_value(const EValue& value) {
    if (value.isTensor()) {
      const Tensor& tensor = value.toTensor();
      write_number(kTensor);
      write_number(static_cast<uint64_t>(tensor.scalar_type()));
      write_number(tensor.dim());
      for (auto size : tensor.sizes()) write_number(size);
      for (auto dim : tensor.dim_order()) write_number(dim);
      write_blob(tensor.const_data_ptr(), tensor.nbytes());
    } else if (value.isInt()) {
      write_number(kInt);
      write_number(value.toInt());
    } else if (value.isDouble()) {
      double number = value.toDouble();
      write_number(kDouble);
      write_bytes(&number, sizeof number);
    } else if (value.isBool()) {
      write_number(kBool);
      write_number(value.toBool());
    } else if (value.isString()) {
      write_number(kString);
      write_blob(value.toString().data(), value.toString().size());
    } else {
      write_number(kNone);
    }
  }

 private:
  int replies_;
};

// One input of a call, which owns all that its EValue points to.
class Input {
 public:
  explicit Input(Channel& channel) {
    switch (channel.read_number()) {
      case kTensor: read_tensor(channel); break;
      case kInt: value_ = EValue(channel.read_number<int64_t>()); break;
      case kDouble: value_ = EValue(channel.read_number<double>()); break;
      case kBool: value_ = EValue(channel.read_number() != 0); break;
      case kString:
        text_ = channel.read_text();
        characters_ = {text_.data(), text_.size()};
        value_ = EValue(&characters_);
    }
  }
  Input(const Input&) = delete;

  // A method may write to its input, and a timing pass uses each input many times.
  const EValue& fresh() {
    if (tensor_) memcpy(working_copy_.data(), original_.data(), original_.size());
    return value_;
  }

 private:
  void read_tensor(Channel& channel) {
    auto type = static_cast<ScalarType>(channel.read_number());
    size_t rank = channel.read_number();
    sizes_.resize(rank), dim_order_.resize(rank), strides_.resize(rank);
    for (auto& size : sizes_) size = channel.read_number();
    for (auto& dim : dim_order_) dim = channel.read_number();
    TensorImpl::StridesType stride = 1;
    for (size_t position = rank; position--;) {
      strides_[dim_order_[position]] = stride;
      stride *= std::max<TensorImpl::SizesType>(sizes_[dim_order_[position]], 1);
    }
    original_ = TensorMemory(channel.read_number());
    working_copy_ = TensorMemory(original_.size());
    channel.read_bytes(original_.data(), original_.size());
    tensor_ = std::make_unique<TensorImpl>(
        type, rank, sizes_.data(), working_copy_.data(), dim_order_.data(), strides_.data());
    value_ = EValue(Tensor(tensor_.get()));
  }

  std::vector<TensorImpl::SizesType> sizes_;
  std::vector<TensorImpl::DimOrderType> dim_order_;
  std::vector<TensorImpl::StridesType> strides_;
  TensorMemory original_, working_copy_;
  std::unique_ptr<TensorImpl> tensor_;
  std::string text_;
  ArrayRef<char> characters_;
  EValue value_;
};

}  // namespace etinspect
