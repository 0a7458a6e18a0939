// The coefficients of the cost model, each with its unit. A cycle is the time of two vector FMAs.
// The structure `Coefficients` and the program that fits it are both made from this list.

// Memory. Times a byte are beyond that of reading from L2.
COEFFICIENT(l3_byte, "cycles")
COEFFICIENT(memory_byte, "cycles")
// How much of L2 operands keep from call to call, and of an L3 that other programs use too.
COEFFICIENT(usable_l2, "share")
COEFFICIENT(usable_l3, "MiB")
// Reading from L2 with nothing to hide it, and what is left of that beside arithmetic.
COEFFICIENT(l2_line, "cycles")
COEFFICIENT(l2_byte, "cycles")
// What is lost where a contiguous run starts: by the hardware's prefetches, by a micro-kernel's,
// and in a tile of conversion or softmax.
COEFFICIENT(run_start, "bytes")
COEFFICIENT(prefetched_run_start, "bytes")
COEFFICIENT(tile_run_start, "bytes")
// The time to read far data beside arithmetic: by prefetches, in a few rows side by side, and down
// the columns of a matrix.
COEFFICIENT(prefetched_read, "factor")
COEFFICIENT(row_streams_read, "factor")
COEFFICIENT(column_read, "factor")
// The same for packed weights: in whole panels side by side, and a chunk of each panel at a time.
COEFFICIENT(panel_streams_read, "factor")
COEFFICIENT(panel_chunks_read, "factor")
// How much of reading B again, for each later band of rows, is not hidden.
COEFFICIENT(repeated_read, "share")
// What prefetches take of `prefetched_read` if they go into L1.
COEFFICIENT(l1_prefetch, "factor")
// How much of a read is still waited for: while packing what was prefetched, and for C.
COEFFICIENT(packing_wait, "share")
COEFFICIENT(output_wait, "share")

// Threads.
COEFFICIENT(wake, "cycles")
COEFFICIENT(wake_doubling, "cycles")
// Claiming a tile of C and setting it up.
COEFFICIENT(task, "cycles")
// Cores differ in speed, so some are idle for this much of the last task; more with slow cores.
COEFFICIENT(idle, "share")
COEFFICIENT(hybrid_idle, "share")
// A line of C that two threads write, and a byte of partial sums that another has written.
COEFFICIENT(shared_line, "cycles")
COEFFICIENT(partial_sum_byte, "cycles")
// Fetching a small operand of conversion or softmax from the caller's cache.
COEFFICIENT(handover, "cycles")

// Packing.
COEFFICIENT(copy_call, "cycles")
COEFFICIENT(copied_vector, "cycles")
COEFFICIENT(ragged_row, "cycles")
COEFFICIENT(transposed_vector, "cycles")
COEFFICIENT(gathered_element, "cycles")

// GEMM micro-kernels. An FMA takes longer where its operands are not packed.
COEFFICIENT(gemm_fma, "cycles")
COEFFICIENT(packed_fma, "cycles")
COEFFICIENT(bf16_dot, "FMAs")
COEFFICIENT(load, "cycles")
COEFFICIENT(fma_latency, "cycles")
COEFFICIENT(widened_vector, "cycles")
// Starting a tile for a chunk, and adding one of its vectors to C.
COEFFICIENT(tile, "cycles")
COEFFICIENT(updated_vector, "cycles")
// What a ragged vector adds to that.
COEFFICIENT(ragged_update, "vectors")
// Transposing one term of a vector of rows, for the last few columns.
COEFFICIENT(edge_step, "cycles")
// Calling a micro-kernel, preparing a band of `tiled` for it, and listing what it is to prefetch.
COEFFICIENT(kernel_call, "cycles")
COEFFICIENT(band, "cycles")
COEFFICIENT(prefetch_list, "cycles")
// Visiting one row of a tile of a far C.
COEFFICIENT(output_row, "bytes")
// The same if its rows crowd into a few cache sets.
COEFFICIENT(output_conflict, "factor")
// The wait for sums that a later slab of K fetches again.
COEFFICIENT(output_return, "share")
// The extra time with a B that is not packed: beyond L1, beyond the prefetchers' strides, in few
// cache sets, and across lines. Many bands of rows lose only a part of that.
COEFFICIENT(in_place_l2, "share")
COEFFICIENT(in_place_stride, "share")
COEFFICIENT(in_place_conflict, "share")
COEFFICIENT(in_place_straddle, "share")
COEFFICIENT(in_place_bands, "share")
// On the whole estimate of `resident`. It is 2 for a CPU on which that has not been timed.
COEFFICIENT(resident, "factor")

// Dot products and gemv.
COEFFICIENT(dot_fma, "cycles")
COEFFICIENT(dot_reduction, "cycles")
// Parting two columns whose elements alternate.
COEFFICIENT(dot_unzip, "cycles")
// Reading A from afar, and for each tile from L2.
COEFFICIENT(dot_a_read, "factor")
COEFFICIENT(dot_a_l2_byte, "cycles")
// How much of that B has pushed out of L2.
COEFFICIENT(dot_a_evicted, "share")
COEFFICIENT(gemv_fma, "cycles")
COEFFICIENT(gemv_row, "cycles")
COEFFICIENT(gemv_sums_vector, "cycles")

// Quantized weights: one step along K for a vector of columns, and for one row of activations.
COEFFICIENT(int8_step, "cycles")
COEFFICIENT(dequantized_step, "cycles")
COEFFICIENT(expanded_step, "cycles")
COEFFICIENT(decoded_step, "cycles")
COEFFICIENT(interleaved_step, "cycles")
COEFFICIENT(rounded_activation, "cycles")

// A matrix unit: one instruction, and what it adds if both operands come from L2.
COEFFICIENT(matrix_step, "cycles")
COEFFICIENT(matrix_l2, "share")
// Starting and storing a square of sums, and configuring the tiles for a task.
COEFFICIENT(matrix_square, "cycles")
COEFFICIENT(matrix_start, "cycles")
// Packing one cache line of an operand.
COEFFICIENT(matrix_copied_line, "cycles")
COEFFICIENT(matrix_transposed_line, "cycles")
COEFFICIENT(matrix_decoded_line, "cycles")
// Attention's softmax, for a vector of scores.
COEFFICIENT(matrix_score, "cycles")
// The time of far data: the passing operand, the kept one, the sums between slabs, and C.
COEFFICIENT(matrix_read, "factor")
COEFFICIENT(matrix_kept_read, "factor")
COEFFICIENT(matrix_sums_read, "factor")
COEFFICIENT(matrix_output, "factor")
COEFFICIENT(matrix_run_start, "bytes")

// Strassen's algorithm: for each block that a sum or a product involves.
COEFFICIENT(strassen_fma, "cycles")
COEFFICIENT(strassen_output_tile, "cycles")
COEFFICIENT(strassen_operand_vector, "cycles")
COEFFICIENT(strassen_meeting, "cycles")

// Conversion.
COEFFICIENT(element_tile, "cycles")
COEFFICIENT(converted_vector, "cycles")
COEFFICIENT(converted_row, "cycles")
COEFFICIENT(strided_element, "cycles")
COEFFICIENT(staged_vector, "cycles")
// 16 bytes that are transposed as they are stored.
COEFFICIENT(transposed_piece, "cycles")
// A stage takes longer with each doubling beyond L1, and some of it leaves L2.
COEFFICIENT(stage_doubling, "share")
COEFFICIENT(stage_beyond_l2, "factor")
// A transposed piece whose line has left L1, and a plain store that straddles lines.
COEFFICIENT(stage_conflict, "cycles")
COEFFICIENT(straddling_store, "cycles")
// Non-temporal stores take this much of the time, from these many bytes moved.
COEFFICIENT(non_temporal, "factor")
COEFFICIENT(non_temporal_tiles, "factor")
COEFFICIENT(non_temporal_from, "MiB")
COEFFICIENT(non_temporal_tiles_from, "MiB")
// Where they do not pay, the time of sending the output to memory.
COEFFICIENT(non_temporal_waste, "factor")

// Softmax. The passes wait for each doubling of the working copy beyond L1, most for the first two.
COEFFICIENT(exponential_vector, "cycles")
COEFFICIENT(softmax_row, "cycles")
COEFFICIENT(softmax_piece, "cycles")
COEFFICIENT(softmax_doubling, "cycles")
COEFFICIENT(softmax_l2_doubling, "cycles")
COEFFICIENT(softmax_read, "factor")

// Attention: an FMA in its tiles, and in `decode`'s dot products; the softmax of a vector of scores;
// a vector of a query or of its result; a row's share of a block of keys; and the start of a tile.
COEFFICIENT(attention_fma, "cycles")
COEFFICIENT(attention_dot_fma, "cycles")
COEFFICIENT(attention_score, "cycles")
COEFFICIENT(attention_end_vector, "cycles")
COEFFICIENT(attention_block_row, "cycles")
COEFFICIENT(attention_tile, "cycles")
// Widening a vector of keys or values, and what reading them in place adds at a wide stride.
COEFFICIENT(attention_copied_vector, "cycles")
COEFFICIENT(attention_crowding, "share")
