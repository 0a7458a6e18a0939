/* The C API, for C99 and later. The C++ headers beside this one say what each operation does.
 *
 * A function that can fail returns a status, and leaves a message for cliffless_last_error(). Start
 * every struct from zeros, or from cliffless_view_of(): a later version may give its reserved
 * fields a meaning. A null `options` means the defaults. */
#ifndef CLIFFLESS_CLIFFLESS_H
#define CLIFFLESS_CLIFFLESS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define CLIFFLESS_MAX_RANK 8

typedef enum cliffless_status {
  CLIFFLESS_OK = 0,
  /* Nothing has been written. */
  CLIFFLESS_INVALID_ARGUMENT = 1,
  CLIFFLESS_OUT_OF_MEMORY = 2,
  /* A file cannot be opened or written. */
  CLIFFLESS_FILE_ERROR = 3,
  /* A file is not what it should be. */
  CLIFFLESS_FORMAT_ERROR = 4,
  /* A model has no tensor or note of that name. */
  CLIFFLESS_NOT_FOUND = 5,
  CLIFFLESS_OTHER_ERROR = 6,
  /* A device or its driver is absent, or has failed. */
  CLIFFLESS_DEVICE_ERROR = 7
} cliffless_status;

/* The values of cliffless::DType. */
enum {
  CLIFFLESS_F32,
  CLIFFLESS_F64,
  CLIFFLESS_F16,
  CLIFFLESS_BF16,
  CLIFFLESS_C64,
  CLIFFLESS_C128,
  CLIFFLESS_F8_E4M3FN,
  CLIFFLESS_F8_E5M2,
  CLIFFLESS_F8_E4M3FNUZ,
  CLIFFLESS_F8_E5M2FNUZ,
  CLIFFLESS_F8_E8M0,
  CLIFFLESS_BOOL,
  CLIFFLESS_I8,
  CLIFFLESS_I16,
  CLIFFLESS_I32,
  CLIFFLESS_I64,
  CLIFFLESS_U8,
  CLIFFLESS_U16,
  CLIFFLESS_U32,
  CLIFFLESS_U64,
  CLIFFLESS_Q4_0,
  CLIFFLESS_Q4_1,
  CLIFFLESS_Q5_0,
  CLIFFLESS_Q5_1,
  CLIFFLESS_Q8_0,
  CLIFFLESS_Q2_K,
  CLIFFLESS_Q3_K,
  CLIFFLESS_Q4_K,
  CLIFFLESS_Q5_K,
  CLIFFLESS_Q6_K,
  CLIFFLESS_IQ4_NL,
  CLIFFLESS_IQ4_XS,
  CLIFFLESS_MXFP4,
  CLIFFLESS_IQ1_S,
  CLIFFLESS_IQ1_M,
  CLIFFLESS_IQ2_XXS,
  CLIFFLESS_IQ2_XS,
  CLIFFLESS_IQ2_S,
  CLIFFLESS_IQ3_XXS,
  CLIFFLESS_IQ3_S,
  CLIFFLESS_TQ1_0,
  CLIFFLESS_TQ2_0,
  CLIFFLESS_NVFP4,
  CLIFFLESS_Q1_0,
  CLIFFLESS_Q2_0,
  CLIFFLESS_F8_E4M3,
  CLIFFLESS_FP8,
  CLIFFLESS_INT4
};
typedef int32_t cliffless_dtype;

enum { CLIFFLESS_STRICT, CLIFFLESS_RELAXED };
enum { CLIFFLESS_CPU, CLIFFLESS_CUDA, CLIFFLESS_OPENCL };

/* A tensor in the caller's memory. Strides count elements. An input's data is never written.
 * For CLIFFLESS_OPENCL, `data` is a cl_mem, and the first element is `offset` bytes into it. */
typedef struct cliffless_view {
  void* data;
  cliffless_dtype dtype;
  int32_t rank;
  int64_t shape[CLIFFLESS_MAX_RANK];
  int64_t strides[CLIFFLESS_MAX_RANK];
  /* If not 0, the tensor is the complex conjugate of what the memory holds. */
  int32_t conjugate;
  int32_t device;
  int32_t device_index;
  int32_t reserved[3];
  int64_t offset;
} cliffless_view;

typedef struct cliffless_complex {
  double re;
  double im;
} cliffless_complex;

/* A host's own threads. `parallel_for` calls task(state, i) once for each i in [0, count), on at
 * most `threads` threads, and returns when all have finished. */
typedef struct cliffless_executor {
  void* host;
  int32_t threads;
  void (*parallel_for)(void* host, int64_t count, int32_t threads,
                       void (*task)(void* state, int64_t index), void* state);
} cliffless_executor;

/* The caller's own queue. For CLIFFLESS_OPENCL, `handle` is a cl_command_queue and the events are
 * cl_events. If `event` is not null, it gets one for the end of the work, to be released. For
 * CLIFFLESS_CUDA it is a stream, and there are no events. */
typedef struct cliffless_queue {
  int32_t device;
  int32_t wait_count;
  void* handle;
  void* const* wait_for;
  void** event;
} cliffless_queue;

typedef struct cliffless_options {
  int32_t accuracy;
  /* 0 for the default. */
  int32_t threads;
  /* Each may be null. */
  const char* plan;
  const cliffless_executor* executor;
  const cliffless_queue* queue;
  /* Where a call runs if it has no queue. */
  int32_t device;
  int32_t device_index;
  void* reserved[4];
} cliffless_options;

typedef struct cliffless_tune_options {
  /* Seconds for all the problems together; 0 means 60. */
  double budget;
  int32_t threads;
  int32_t cold;
  int32_t exhaustive;
  /* May be null. It gets the share of the budget that is spent, and returns 0 to end the tuning. */
  int (*progress)(void* host, const char* problem, double spent);
  void* host;
  int32_t device;
  int32_t device_index;
  void* reserved[4];
} cliffless_tune_options;

/* Each pointer may be null, and a number that is 0 is not given. */
typedef struct cliffless_attention_settings {
  const cliffless_view* mask;
  const cliffless_view* sinks;
  const cliffless_view* slopes;
  const double* scale;
  double softcap;
  int64_t window;
  int32_t causal;
  void* reserved[4];
} cliffless_attention_settings;

typedef struct cliffless_packed cliffless_packed;
typedef struct cliffless_model cliffless_model;

enum {
  CLIFFLESS_NO_ACTIVATION,
  CLIFFLESS_RELU,
  CLIFFLESS_GELU,
  CLIFFLESS_GELU_TANH,
  CLIFFLESS_SILU
};

/* The weights of a layer, and what follows their product. Exactly one of `w` and `packed_w` is
 * given, and at most one of the gates. `bias` may be null. */
typedef struct cliffless_layer {
  const cliffless_view* w;
  const cliffless_packed* packed_w;
  const cliffless_view* gate;
  const cliffless_packed* packed_gate;
  const cliffless_view* bias;
  int32_t activation;
  void* reserved[4];
} cliffless_layer;

/* The message of this thread's last failure, or "". It lasts until the next one. */
const char* cliffless_last_error(void);
const char* cliffless_version(void);
const char* cliffless_dtype_name(cliffless_dtype dtype);
cliffless_status cliffless_default_threads(int32_t* threads);
cliffless_status cliffless_set_default_threads(int32_t threads);

/* A row-major view with no gaps. Operations refuse one whose rank is over CLIFFLESS_MAX_RANK. */
cliffless_view cliffless_view_of(const void* data, cliffless_dtype dtype, int32_t rank,
                                 const int64_t* shape);

cliffless_status cliffless_matmul(const cliffless_view* a, const cliffless_view* b,
                                  const cliffless_view* c, double alpha, double beta,
                                  const cliffless_options* options);
cliffless_status cliffless_matmul_complex(const cliffless_view* a, const cliffless_view* b,
                                          const cliffless_view* c, cliffless_complex alpha,
                                          cliffless_complex beta, const cliffless_options* options);

/* `bias` may be null. `w` may be quantized. */
cliffless_status cliffless_linear(const cliffless_view* x, const cliffless_view* w,
                                  const cliffless_view* y, const cliffless_view* bias,
                                  const cliffless_options* options);
cliffless_status cliffless_linear_packed(const cliffless_view* x, const cliffless_packed* w,
                                         const cliffless_view* y, const cliffless_view* bias,
                                         const cliffless_options* options);
/* `linear` with an activation or a gate. */
cliffless_status cliffless_linear_layer(const cliffless_view* x, const cliffless_layer* layer,
                                        const cliffless_view* y, const cliffless_options* options);
cliffless_status cliffless_grouped_linear(const cliffless_view* x, const cliffless_layer* experts,
                                          const cliffless_view* ids, const cliffless_view* y,
                                          const cliffless_options* options);

/* Free the result with cliffless_packed_free(), which also takes null. */
cliffless_status cliffless_pack(const cliffless_view* w, const cliffless_options* options,
                                cliffless_packed** packed);
cliffless_status cliffless_unpack(const cliffless_packed* packed, const cliffless_view* w,
                                  const cliffless_options* options);
/* A view with the weights' type, shape and device and no data, and the bytes that they take. */
cliffless_status cliffless_packed_describe(const cliffless_packed* packed, cliffless_view* like,
                                           int64_t* bytes);
void cliffless_packed_free(cliffless_packed* packed);

cliffless_status cliffless_quantized_bytes(cliffless_dtype format, int32_t rank,
                                           const int64_t* shape, int64_t* bytes);
cliffless_status cliffless_quantize(const cliffless_view* w, const cliffless_view* blocks,
                                    const cliffless_options* options);
cliffless_status cliffless_quantize_with_importance(const cliffless_view* w,
                                                    const cliffless_view* blocks,
                                                    const cliffless_view* importance,
                                                    const cliffless_options* options);
cliffless_status cliffless_dequantize(const cliffless_view* blocks, const cliffless_view* w,
                                      const cliffless_options* options);

cliffless_status cliffless_convert(const cliffless_view* x, const cliffless_view* y, int saturate,
                                   const cliffless_options* options);
cliffless_status cliffless_softmax(const cliffless_view* x, const cliffless_view* y, int axis,
                                   int zero_masked_rows, const cliffless_options* options);
cliffless_status cliffless_log_softmax(const cliffless_view* x, const cliffless_view* y, int axis,
                                       int zero_masked_rows, const cliffless_options* options);

/* `settings` may be null. */
cliffless_status cliffless_attention(const cliffless_view* q, const cliffless_view* k,
                                     const cliffless_view* v, const cliffless_view* y,
                                     const cliffless_attention_settings* settings,
                                     const cliffless_options* options);

/* Names, notes and tensors are read-only, and last until cliffless_model_free(), which also takes
 * null. The list of names ends with a null. */
cliffless_status cliffless_load(const char* path, cliffless_model** model);
cliffless_status cliffless_model_names(const cliffless_model* model, const char* const** names);
cliffless_status cliffless_model_tensor(const cliffless_model* model, const char* name,
                                        cliffless_view* tensor);
cliffless_status cliffless_model_metadata(const cliffless_model* model, const char* key,
                                          const char** value);
void cliffless_model_free(cliffless_model* model);

/* `speedups` may be null, or gets each problem's gain over the cost model's plan: 0 if every plan
 * failed, or if the tuning was ended before it. */
cliffless_status cliffless_tune(const char* const* problems, int64_t count,
                                const cliffless_tune_options* options, double* speedups);
/* `records` may be null. */
cliffless_status cliffless_export_tuning(const char* path, int64_t* records);
cliffless_status cliffless_import_tuning(const char* path, int64_t* records);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
