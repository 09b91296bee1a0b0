/* Detects tensors whose byte ranges overlap, as when a writer used another block size for a type.
 */
#ifndef ANYMUL_GGUF_OVERLAP_H
#define ANYMUL_GGUF_OVERLAP_H

#include "gguf/header.h"

/* Sets `overlapping_entry` in the details of every entry that has one. */
anymul_status anymul_find_overlaps(struct header *header, anymul_error *error);

/* Fails with ANYMUL_ERROR_FILE, naming both tensors, if `details` records an overlap. */
anymul_status anymul_require_no_overlap(const char *file_name, const anymul_gguf_entry *entry,
                                        const struct entry_details *details, anymul_error *error);

#endif
