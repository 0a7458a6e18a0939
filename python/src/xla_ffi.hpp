// The part of XLA's C interface for foreign functions that we use, so that no build needs jaxlib.
// Its structs only ever grow at their ends.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cliffless::python::xla {

struct Error;
struct Context;

inline constexpr int kMetadataExtension = 1;
inline constexpr int kInvalidArgument = 3;
inline constexpr int kResourceExhausted = 8;
inline constexpr int kInternal = 13;

struct Extension {
  std::size_t struct_size;
  int type;
  Extension* next;
};

/// How most structs start.
struct Head {
  std::size_t struct_size;
  Extension* extension = nullptr;
};

struct Version {
  Head head;
  int major;
  int minor;
};

struct Metadata {
  std::size_t struct_size;
  Version version;
  std::uint32_t traits;
};

struct MetadataExtension {
  Extension base;
  Metadata* metadata;
};

struct Buffer {
  Head head;
  int dtype;
  void* data;
  std::int64_t rank;
  const std::int64_t* dims;
};

struct Buffers {
  Head head;
  std::int64_t size;
  const int* types;
  const Buffer* const* buffers;
};

struct Text {
  const char* data;
  std::size_t size;
};

struct Scalar {
  int dtype;
  const void* value;
};

struct Attributes {
  Head head;
  std::int64_t size;
  const int* types;
  const Text* const* names;
  /// Each is a Text or a Scalar.
  const void* const* values;
};

struct ErrorArguments {
  Head head;
  const char* message;
  int code;
};

template <class T>
struct Query {
  Head head;
  Context* context;
  T answer{};
};

struct Allocation {
  Head head;
  Context* context;
  std::size_t size;
  std::size_t alignment;
  void* data = nullptr;
};

struct Release {
  Head head;
  Context* context;
  std::size_t size;
  void* data;
};

struct ErrorDisposal {
  Head head;
  Error* error;
};

struct Api {
  Head head;
  Version version;
  const void* internal;
  Error* (*create_error)(ErrorArguments*);
  const void* get_message;
  void (*destroy_error)(ErrorDisposal*);
  const void* register_handler;
  Error* (*get_stream)(Query<void*>*);
  const void* unused[4];
  Error* (*allocate)(Allocation*);
  Error* (*release)(Release*);
  const void* unused_too[6];
  Error* (*get_device_ordinal)(Query<std::int32_t>*);
};

struct Frame {
  Head head;
  const Api* api;
  Context* context;
  int stage;
  Buffers arguments;
  Buffers results;
  Attributes attributes;
};

}  // namespace cliffless::python::xla
