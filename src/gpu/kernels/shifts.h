// A line of bf16 becomes f16 when multiplied by 2 to its shift, which brings its greatest finite
// magnitude to 2^15. If another would then be under 2^-14, and so might lose bits, the line is a
// STRAY, and its products are made from the bf16.
#define STRAY 9999
