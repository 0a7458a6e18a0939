#pragma once

#include <memory>

namespace cliffless {

/// This thread's own `T`, made on first use. Null once the thread's end has destroyed it, since a
/// later destructor may still call the library.
template <class T>
T* per_thread() {
  struct State {
    T* value;
    bool ended;
  };
  static thread_local State state{};
  if (state.value == nullptr && !state.ended) {
    struct Owner {
      std::unique_ptr<T> value = std::make_unique<T>();
      ~Owner() { state = {nullptr, true}; }
    };
    static thread_local const Owner owner;
    state.value = owner.value.get();
  }
  return state.value;
}

}  // namespace cliffless
