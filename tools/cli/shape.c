/* Shapes as NumPy orders and writes them. */
#include "tools/cli/shape.h"

#include <inttypes.h>
#include <string.h>

struct shape get_entry_shape(const anymul_gguf *model, uint32_t index) {
    struct shape shape = {0};
    const uint64_t *dimensions = NULL;
    (void)anymul_gguf_get_shape(model, index, &shape.rank, &dimensions, NULL);
    for (uint32_t axis = 0; axis < shape.rank; axis++) {
        shape.sizes[axis] = dimensions[shape.rank - 1 - axis];
    }
    return shape;
}

struct label format_shape(struct shape shape) {
    struct label label = {"("};
    size_t length = 1;
    for (uint32_t i = 0; i < shape.rank; i++) {
        (void)snprintf(label.text + length, sizeof label.text - length, "%s%" PRIu64, i ? ", " : "",
                       shape.sizes[i]);
        length = strlen(label.text);
    }
    (void)snprintf(label.text + length, sizeof label.text - length, "%s",
                   shape.rank == 1 ? ",)" : ")");
    return label;
}
