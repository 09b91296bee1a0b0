/* Host operands reach the GPU through one staging buffer each. A problem whose host operands are
 * too large for those runs as several tiles. */
#ifndef ANYMUL_RUNTIME_STAGING_H
#define ANYMUL_RUNTIME_STAGING_H

#include "runtime/device.h"

struct staging_tile {
    struct matmul_desc matmul; /* its host operands are laid out as in their staging buffers */
    struct operand sources[OPERAND_COUNT]; /* as on the host; buffer.host is NULL for the others */
    bool is_compacted[OPERAND_COUNT]; /* gathered into dense rows, as its extent is too large */
    bool has_host_operands;
};

typedef anymul_status (*tile_visitor)(void *argument, struct staging_tile *tile);

/* Visits tiles that partition the problem's Y, until `visit` fails. Staged operands have
 * placeholder buffers of size 0, which suffice for planning. */
anymul_status anymul_visit_tiles(const anymul_device *device, const anymul_problem *problem,
                                 tile_visitor visit, void *argument, anymul_error *error);

/* Replaces the placeholders with the device's staging buffers, which it grows as needed. */
anymul_status anymul_bind_staging(anymul_device *device, struct staging_tile *tile,
                                  anymul_error *error);

/* These copy the operands that are on the host. Y is an input too, unless it is only stored. */
anymul_status anymul_upload_inputs(anymul_device *device, const struct staging_tile *tile,
                                   anymul_error *error);
anymul_status anymul_download_y(anymul_device *device, const struct staging_tile *tile,
                                anymul_error *error);

/* Frees the staging buffers if together they exceed `retained_bytes`. The GPU is not using them. */
void anymul_trim_staging(anymul_device *device, uint64_t retained_bytes);

#endif
