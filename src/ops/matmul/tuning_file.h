/* Tuning files. docs/tuning.md has the format, which every later release must go on reading. */
#ifndef ANYMUL_OPS_MATMUL_TUNING_FILE_H
#define ANYMUL_OPS_MATMUL_TUNING_FILE_H

#include "ops/matmul/kernels.h"
#include "ops/matmul/tuning.h"

#define TUNING_SIGNATURE "anymul tuning "

enum { MAX_TUNING_BYTES = 128 * 1024 };

/* The tuning has room. False if one of its entries already covers part of this one. */
bool anymul_add_tuning_entry(struct tuning *tuning, const struct tuning_entry *entry);

/* Whether the text starts as a tuning file of any version does, even if it is truncated or empty.
 */
bool anymul_has_tuning_signature(const char *text, size_t size);

/* Leaves out the entries whose type is unknown or whose kernel is not among `kernels`. */
anymul_status anymul_read_tuning(const anymul_device_info *device,
                                 const struct kernel_list *kernels, const char *text, size_t size,
                                 struct tuning *tuning, anymul_error *error);

/* Yields the size of the text. */
size_t anymul_write_tuning(const anymul_device_info *device, const struct kernel_list *kernels,
                           const struct tuning *tuning, char text[MAX_TUNING_BYTES]);

/* Writes the line that must follow `text` to end a file, without its line feed. */
enum { CHECKSUM_LINE_BYTES = sizeof "crc32 01234567" };
void anymul_format_checksum_line(const char *text, size_t size, char line[CHECKSUM_LINE_BYTES]);

#endif
