/* Every function of the C API, from C99. The arguments are a model and a file to write. */
#include <cliffless/cliffless.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static int failures = 0;

static void expect(int holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s (%s)\n", line, what, cliffless_last_error());
  ++failures;
}
#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == CLIFFLESS_OK)
#define FAILS(call, status, text) \
  EXPECT((call) == (status) && strstr(cliffless_last_error(), text) != NULL)

static cliffless_view matrix(const void* data, cliffless_dtype dtype, int64_t rows, int64_t cols) {
  const int64_t shape[] = {rows, cols};
  return cliffless_view_of(data, dtype, 2, shape);
}

static void backwards(void* host, int64_t count, int32_t threads,
                      void (*task)(void* state, int64_t index), void* state) {
  *(int32_t*)host = threads;
  while (count-- > 0) task(state, count);
}

static void products(void) {
  const float a[] = {1, 2, 3, 4};
  const float b[] = {5, 6, 7, 8};
  float c[4];
  cliffless_view va = matrix(a, CLIFFLESS_F32, 2, 2);
  cliffless_view vb = matrix(b, CLIFFLESS_F32, 2, 2);
  cliffless_view vc = matrix(c, CLIFFLESS_F32, 2, 2);
  OK(cliffless_matmul(&va, &vb, &vc, 1, 0, NULL));
  EXPECT(c[0] == 19 && c[1] == 22 && c[2] == 43 && c[3] == 50);

  int32_t used = 0;
  const cliffless_executor executor = {&used, 4, backwards};
  cliffless_options options = {0};
  options.plan = "tiled,tm=1,threads=2";
  options.executor = &executor;
  OK(cliffless_matmul(&va, &vb, &vc, 2, -1, &options));
  EXPECT(used == 2 && c[0] == 19 && c[3] == 50);

  FAILS(cliffless_matmul(&va, NULL, &vc, 1, 0, NULL), CLIFFLESS_INVALID_ARGUMENT, "b is a null");
  FAILS(cliffless_matmul(&vc, &vb, &vc, 1, 0, NULL), CLIFFLESS_INVALID_ARGUMENT, "overlaps");
  options.accuracy = 7;
  FAILS(cliffless_matmul(&va, &vb, &vc, 1, 0, &options), CLIFFLESS_INVALID_ARGUMENT, "accuracy");
  va.dtype = 256;
  FAILS(cliffless_matmul(&va, &vb, &vc, 1, 0, NULL), CLIFFLESS_INVALID_ARGUMENT, "dtype 256");
  const int64_t ones[] = {1, 1, 1, 1, 1, 1, 1, 1, 1};
  va = cliffless_view_of(a, CLIFFLESS_F32, 9, ones);
  FAILS(cliffless_matmul(&va, &vb, &vc, 1, 0, NULL), CLIFFLESS_INVALID_ARGUMENT, "rank 9");
  EXPECT(c[0] == 19);

  const cliffless_complex i = {0, 1};
  const cliffless_complex zero = {0, 0};
  va = matrix(a, CLIFFLESS_C64, 1, 2);
  va.conjugate = 1;
  vb = matrix(b, CLIFFLESS_C64, 2, 1);
  vc = matrix(c, CLIFFLESS_C64, 1, 1);
  OK(cliffless_matmul_complex(&va, &vb, &vc, i, zero, NULL));
  EXPECT(c[0] == 8 && c[1] == 70);
}

static void weights(void) {
  float w[32];
  float back[32];
  for (int k = 0; k < 32; ++k) w[k] = k == 0 ? 127 : 1;
  unsigned char blocks[34];
  unsigned char unpacked[34];
  const float bias = 0.5F;
  float y = 0;
  const cliffless_view vw = matrix(w, CLIFFLESS_F32, 1, 32);
  const cliffless_view vback = matrix(back, CLIFFLESS_F32, 1, 32);
  const cliffless_view vblocks = matrix(blocks, CLIFFLESS_Q8_0, 1, 32);
  const cliffless_view vunpacked = matrix(unpacked, CLIFFLESS_Q8_0, 1, 32);
  const cliffless_view vy = matrix(&y, CLIFFLESS_F32, 1, 1);
  const cliffless_view vbias = cliffless_view_of(&bias, CLIFFLESS_F32, 1, vy.shape);
  int64_t bytes = 0;
  OK(cliffless_quantized_bytes(CLIFFLESS_Q8_0, 2, vw.shape, &bytes));
  EXPECT(bytes == 34);
  OK(cliffless_quantize(&vw, &vblocks, NULL));
  cliffless_view importance = vw;
  importance.rank = 1;
  importance.shape[0] = 32;
  importance.strides[0] = 1;
  OK(cliffless_quantize_with_importance(&vw, &vblocks, &importance, NULL));
  OK(cliffless_dequantize(&vblocks, &vback, NULL));
  EXPECT(back[0] == 127 && back[31] == 1);
  OK(cliffless_linear(&vw, &vblocks, &vy, NULL, NULL));
  EXPECT(y == 16160);

  cliffless_packed* packed = NULL;
  cliffless_view like;
  OK(cliffless_pack(&vblocks, NULL, &packed));
  OK(cliffless_packed_describe(packed, &like, &bytes));
  EXPECT(like.dtype == CLIFFLESS_Q8_0 && like.shape[1] == 32 && bytes >= 34);
  OK(cliffless_linear_packed(&vw, packed, &vy, &vbias, NULL));
  EXPECT(y == 16160.5F);
  OK(cliffless_unpack(packed, &vunpacked, NULL));
  EXPECT(memcmp(blocks, unpacked, sizeof blocks) == 0);
  cliffless_packed_free(packed);

  cliffless_view huge = matrix(w, CLIFFLESS_F32, 1 << 24, 1 << 24);
  huge.strides[0] = huge.strides[1] = 0;
  FAILS(cliffless_pack(&huge, NULL, &packed), CLIFFLESS_OUT_OF_MEMORY, "memory");
  EXPECT(packed == NULL);
}

static void layers(void) {
  const float x[] = {1, 2};
  const float w[] = {1, 1, 3, -5};
  const float gate[] = {2, 0, -1, 0};
  const int32_t ids[] = {0, 1, -1};
  const int64_t stack[] = {2, 1, 2};
  const int64_t results[] = {1, 3, 1};
  float y[] = {9, 9, 9};
  const cliffless_view vx = matrix(x, CLIFFLESS_F32, 1, 2);
  const cliffless_view vw = cliffless_view_of(w, CLIFFLESS_F32, 3, stack);
  const cliffless_view vgate = cliffless_view_of(gate, CLIFFLESS_F32, 3, stack);
  const cliffless_view vids = matrix(ids, CLIFFLESS_I32, 1, 3);
  const cliffless_view vy = cliffless_view_of(y, CLIFFLESS_F32, 3, results);
  cliffless_packed* packed = NULL;
  OK(cliffless_pack(&vw, NULL, &packed));
  cliffless_layer layer = {0};
  FAILS(cliffless_grouped_linear(&vx, &layer, &vids, &vy, NULL), CLIFFLESS_INVALID_ARGUMENT,
        "packed_w");
  layer.packed_w = packed;
  OK(cliffless_grouped_linear(&vx, &layer, &vids, &vy, NULL));
  EXPECT(y[0] == 3 && y[1] == -7 && y[2] == 0);
  layer.gate = &vgate;
  layer.activation = CLIFFLESS_RELU;
  OK(cliffless_grouped_linear(&vx, &layer, &vids, &vy, NULL));
  EXPECT(y[0] == 6 && y[1] == 0 && y[2] == 0);
  cliffless_packed_free(packed);

  const cliffless_view vmatrix = matrix(w, CLIFFLESS_F32, 2, 2);
  const cliffless_view vrow = matrix(y, CLIFFLESS_F32, 1, 2);
  cliffless_layer plain = {0};
  plain.w = &vmatrix;
  plain.activation = CLIFFLESS_RELU;
  OK(cliffless_linear_layer(&vx, &plain, &vrow, NULL));
  EXPECT(y[0] == 3 && y[1] == 0);
  plain.activation = 257;
  FAILS(cliffless_linear_layer(&vx, &plain, &vrow, NULL), CLIFFLESS_INVALID_ARGUMENT,
        "activation 257");
}

static void tensors(void) {
  const float x[] = {465, 465, -INFINITY, -INFINITY};
  float y[4];
  unsigned char codes[4];
  const cliffless_view vx = matrix(x, CLIFFLESS_F32, 2, 2);
  const cliffless_view vy = matrix(y, CLIFFLESS_F32, 2, 2);
  const cliffless_view vcodes = matrix(codes, CLIFFLESS_F8_E4M3FN, 2, 2);
  OK(cliffless_convert(&vx, &vcodes, 1, NULL));
  EXPECT(codes[0] == 0x7E && codes[3] == 0xFE);
  OK(cliffless_softmax(&vx, &vy, -1, 1, NULL));
  EXPECT(y[0] == 0.5F && y[3] == 0);
  OK(cliffless_log_softmax(&vx, &vy, 0, 0, NULL));
  EXPECT(y[0] == 0 && y[3] == -INFINITY);
}

static void attends(void) {
  const float keys[] = {1, 1};
  const float values[] = {2, 6};
  const unsigned char seen[] = {1, 0};
  float y[2];
  const cliffless_view vk = matrix(keys, CLIFFLESS_F32, 2, 1);
  const cliffless_view vv = matrix(values, CLIFFLESS_F32, 2, 1);
  const cliffless_view vy = matrix(y, CLIFFLESS_F32, 2, 1);
  const cliffless_view mask = matrix(seen, CLIFFLESS_BOOL, 2, 1);
  OK(cliffless_attention(&vk, &vk, &vv, &vy, NULL, NULL));
  EXPECT(y[0] == 4 && y[1] == 4);
  cliffless_attention_settings settings = {0};
  settings.causal = 1;
  settings.mask = &mask;
  OK(cliffless_attention(&vk, &vk, &vv, &vy, &settings, NULL));
  EXPECT(y[0] == 2 && y[1] == 0);
  settings.window = -1;
  FAILS(cliffless_attention(&vk, &vk, &vv, &vy, &settings, NULL), CLIFFLESS_INVALID_ARGUMENT,
        "window is -1");
}

static void models(const char* path, const char* program) {
  cliffless_model* model = NULL;
  FAILS(cliffless_load("/no/such/file", &model), CLIFFLESS_FILE_ERROR, "/no/such/file");
  FAILS(cliffless_load(program, &model), CLIFFLESS_FORMAT_ERROR, program);
  const char* const* names = NULL;
  const char* note = NULL;
  cliffless_view tensor;
  OK(cliffless_load(path, &model));
  OK(cliffless_model_names(model, &names));
  EXPECT(strcmp(names[0], "w") == 0 && names[1] == NULL);
  OK(cliffless_model_tensor(model, "w", &tensor));
  EXPECT(tensor.dtype == CLIFFLESS_F32 && tensor.rank == 2 && ((float*)tensor.data)[1] == 2);
  OK(cliffless_model_metadata(model, "key", &note));
  EXPECT(strcmp(note, "value") == 0);
  FAILS(cliffless_model_tensor(model, "other", &tensor), CLIFFLESS_NOT_FOUND, "other");
  FAILS(cliffless_model_metadata(model, "none", &note), CLIFFLESS_NOT_FOUND, "none");
  cliffless_model_free(model);
}

static int count_calls(void* host, const char* problem, double spent) {
  *(int*)host += strcmp(problem, "matmul:c64:20x20x20") == 0 && spent <= 1;
  return 1;
}

static void tuning(const char* path) {
  const char* problem = "matmul:c64:20";
  int calls = 0;
  cliffless_tune_options options = {0};
  options.budget = 0.2;
  options.progress = count_calls;
  options.host = &calls;
  double speedup = 0;
  int64_t records = 0;
  OK(cliffless_tune(&problem, 1, &options, &speedup));
  EXPECT(calls > 0 && speedup >= 1);
  OK(cliffless_export_tuning(path, NULL));
  OK(cliffless_import_tuning(path, &records));
  EXPECT(records == 1);
}

int main(int count, char** arguments) {
  if (count != 3) return 2;
  int32_t threads = 0;
  EXPECT(strcmp(cliffless_last_error(), "") == 0);
  OK(cliffless_default_threads(&threads));
  EXPECT(threads >= 1);
  OK(cliffless_set_default_threads(3));
  OK(cliffless_default_threads(&threads));
  EXPECT(threads == 3);
  OK(cliffless_set_default_threads(0));
  products();
  weights();
  layers();
  tensors();
  attends();
  models(arguments[1], arguments[0]);
  tuning(arguments[2]);
  puts(cliffless_version());
  for (cliffless_dtype dtype = 0; dtype <= CLIFFLESS_INT4; ++dtype)
    puts(cliffless_dtype_name(dtype));
  return failures != 0;
}
