// What every kernel is told at run time. Both the host and the devices compile this, so it has
// nothing but 64-bit integers.

typedef struct {  // NOLINT(modernize-use-using)
  // In bytes. Strides count elements.
  long offset;
  long row;
  long col;
  long batch[6];
  long type;
  long conjugate;
} Tensor;

typedef struct {  // NOLINT(modernize-use-using)
  Tensor a;
  Tensor b;
  Tensor c;
  // What beta multiplies: C again, or a bias.
  Tensor addend;
  // What attention and experts have beside those.
  Tensor more[3];
  long m;
  long n;
  long k;
  long batch[6];
  long batch_rank;
  // A group takes a tile of C, and groups count along its rows first.
  long tile_m;
  long tile_n;
  long tiles_m;
  long tiles_n;
  // So many neighbouring groups share each tile's K.
  long splits;
  long first_group;
  // The bits of their real and imaginary parts, in the type of the sums.
  long alpha[2];
  long beta[2];
  // For a conversion, the bits of the magnitude at which it saturates, or 0.
  long limit;
  long zero_masked_rows;
  // What one kernel alone needs, such as CUDA's addresses of what earlier launches have left.
  long own[7];
} Call;
