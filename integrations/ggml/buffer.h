/* Where the back end stores tensors. ggml has one buffer type for them all, so a buffer's usage
 * decides:
 *
 *     weights        on the GPU alone. Quantized ones are packed, and cannot be read back; floats
 *                    stay as they are, since graphs view and read those in many ways.
 *     all the rest   on the host, where the CPU's operations come before and after each of ours. */
#ifndef ANYMUL_GGML_BUFFER_H
#define ANYMUL_GGML_BUFFER_H

#include <anymul/anymul.h>
#include <ggml-backend-impl.h>

/* The buffer type's context is the anymul_device. */
extern const struct ggml_backend_buffer_type_i buffer_type_interface;

/* F32, F16 and BF16, which anymul multiplies without packing. */
bool is_plain_float(const struct ggml_tensor *tensor);

/* The location of a tensor or a view: in another back end's buffer, or on the GPU among our
 * weights. Both are false while it is unallocated. */
bool is_in_other_backend(const struct ggml_tensor *tensor);
bool is_resident(const struct ggml_tensor *tensor);

/* NULL for a tensor that is not packed. */
anymul_weights *get_packed_weights(const struct ggml_tensor *tensor);

/* The bytes of any tensor that is not packed, on the GPU or the host. */
anymul_memory get_tensor_memory(const struct ggml_tensor *tensor);

/* Packs host data of the tensor's type, shape and strides. */
anymul_status pack_tensor(anymul_device *device, const struct ggml_tensor *tensor, const void *data,
                          anymul_weights **weights, anymul_error *error);

#endif
