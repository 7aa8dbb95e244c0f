// Memory for the values of one binding. The library cannot use the standard containers, which need the C++
// runtime, nor keep large buffers on its host's stack, which may be small.
//
// Everything in an arena lives until the arena is released, and no destructor runs. When memory runs out,
// lists and texts stop growing and exhausted() turns true: check it before acting on what was built.
#pragma once

#include <algorithm>
#include <cstddef>
#include <new>
#include <span>
#include <type_traits>

#include "base/text.h"

namespace gpushim {

template <typename T>
using Span = std::span<const T>;

template <typename Range, typename T>
bool contains(const Range& items, const T& wanted) {
  for (const auto& item : items) {
    if (item == wanted) return true;
  }
  return false;
}

// The index of `wanted`, or -1.
template <typename Range, typename T>
int index_of(const Range& items, const T& wanted) {
  for (size_t i = 0; i < items.size(); ++i) {
    if (items[i] == wanted) return static_cast<int>(i);
  }
  return -1;
}

template <typename Range>
int count_of(const Range& items) {
  return static_cast<int>(items.size());
}

class Arena {
 public:
  static constexpr size_t kUsualBlock = 128 << 10;

  // `map` returns memory, or null. Passing it in keeps system calls out of the policy. A large block
  // costs only the pages that are used; tests ask for none, so that a sanitizer sees each allocation.
  constexpr explicit Arena(void* (*map)(size_t), size_t smallest_block = kUsualBlock)
      : map_(map), smallest_block_(smallest_block) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  // Aligned for any value of gpushim's. Null when there is no memory.
  void* take(size_t size);
  bool exhausted() const { return exhausted_; }

  // The result of make(), built here and not on the stack. Null when there is no memory.
  template <typename Maker>
  auto* keep(Maker make) {
    void* memory = take(sizeof(decltype(make())));
    return memory != nullptr ? new (memory) auto(make()) : nullptr;
  }

  // Text and numbers, one after the other. The result ends in a NUL.
  template <typename... Parts>
  string_view concat(const Parts&... parts);

 protected:
  void release(void (*unmap)(void*, size_t));

 private:
  struct Block {
    Block* previous;
    size_t size;
  };

  void* (*map_)(size_t);
  size_t smallest_block_;
  Block* block_ = nullptr;
  size_t used_ = 0;
  bool exhausted_ = false;
};

// A vector in an arena. Finished values hold a Span of it.
template <typename T>
class List {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  explicit List(Arena& arena) : arena_(&arena) {}
  List(Arena& arena, Span<T> items) : arena_(&arena) { append(items); }

  // Returns whether there is room.
  bool reserve(size_t capacity) { return capacity <= capacity_ || grow(capacity); }
  void push(const T& item) {
    if (reserve(size_ + 1)) new (items_ + size_++) T(item);
  }
  void append(Span<T> items) {
    if (items.empty() || !reserve(size_ + items.size())) return;
    __builtin_memcpy(static_cast<void*>(items_ + size_), items.data(), items.size_bytes());
    size_ += items.size();
  }
  void resize(size_t size, const T& filler = T()) {
    reserve(size);
    while (size_ < std::min(size, capacity_)) push(filler);
    size_ = std::min(size_, size);
  }
  void clear() { size_ = 0; }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](size_t i) const {
    return items_[i];
  }  // NOLINT(clang-analyzer-core.*): callers check the size
  T* begin() const { return items_; }
  T* end() const { return items_ + size_; }

 private:
  bool grow(size_t least) {
    constexpr size_t kSize = sizeof(T);  // NOLINT(bugprone-sizeof-expression): a list may hold pointers
    const size_t capacity = std::max(least, capacity_ > 0 ? 2 * capacity_ : 64 / kSize);
    auto* larger = static_cast<T*>(arena_->take(capacity * kSize));
    if (larger == nullptr) return false;
    if (size_ > 0) __builtin_memcpy(static_cast<void*>(larger), items_, size_ * kSize);
    items_ = larger;
    capacity_ = capacity;
    return true;
  }

  Arena* arena_;
  T* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

// Text of any length in an arena. A NUL follows it.
class TextBuilder {
 public:
  explicit TextBuilder(Arena& arena) : characters_(arena) {}

  TextBuilder& operator<<(string_view text);
  TextBuilder& operator<<(char c) { return *this << string_view(&c, 1); }
  template <std::integral Number>
  TextBuilder& operator<<(Number number) {
    return *this << (Text<24>() << number).view();
  }
  // Starts the next item of a list.
  TextBuilder& separate(string_view separator) { return empty() ? *this : *this << separator; }

  bool empty() const { return characters_.empty(); }
  string_view view() const { return empty() ? "" : string_view(characters_.begin(), characters_.size()); }
  operator string_view() const { return view(); }

 private:
  List<char> characters_;
};

template <typename... Parts>
string_view Arena::concat(const Parts&... parts) {
  TextBuilder text(*this);
  return (text << ... << parts);
}

}  // namespace gpushim

template <typename T>
inline constexpr bool std::ranges::enable_borrowed_range<gpushim::List<T>> = true;
