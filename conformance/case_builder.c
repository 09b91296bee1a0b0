/* Building lists of cases. */
#include "conformance/case_builder.h"

#include "conformance/fixture.h"
#include "core/arithmetic.h"
#include "weights/pack.h"

#include <stdlib.h>

void anymul_append_case(struct case_list *list, struct check_case test) {
    if (list->count == list->capacity) {
        const uint32_t capacity = 2 * list->capacity + 256;
        struct check_case *cases = realloc(list->cases, capacity * sizeof *cases);
        if (!cases) {
            list->out_of_memory = true;
            return;
        }
        list->cases = cases;
        list->capacity = capacity;
    }
    test.number = list->count;
    list->cases[list->count++] = test;
}

void anymul_free_cases(struct case_list *list) {
    for (uint32_t i = 0; i < list->count; i++) {
        free(list->cases[i].node_case);
    }
    free(list->cases);
    *list = (struct case_list){0};
}

static bool share_pipelines(const struct check_case *a, const struct check_case *b) {
    return is_same_kernel(&a->choice.kernel, &b->choice.kernel) && a->w.type == b->w.type &&
           a->w_is_view == b->w_is_view && a->operation == b->operation && a->x.type == b->x.type &&
           a->y.type == b->y.type;
}

static uint32_t find_family(struct case_list *list, const struct check_case *test) {
    for (uint32_t i = list->count; i-- > 0;) {
        if (share_pipelines(&list->cases[i], test)) {
            return list->cases[i].family;
        }
    }
    return list->family_count++;
}

void anymul_add_case(struct case_builder *builder, struct check_case test) {
    test.group = builder->group;
    test.k = (uint32_t)round_up(test.k, anymul_type_describe(test.w.type).block_values);
    test.family = find_family(builder->list, &test);
    anymul_append_case(builder->list, test);
}

struct kernel_list anymul_list_tier_kernels(const struct planner *planner, anymul_tier tier) {
    struct kernel_list list = {0};
    for (uint32_t i = 0; i < planner->kernels.count; i++) {
        if (planner->kernels.kernels[i].tier == tier) {
            list.kernels[list.count++] = planner->kernels.kernels[i];
        }
    }
    return list;
}

static uint64_t get_distance_to_tile(const struct kernel *kernel, uint32_t n) {
    const uint32_t tokens = count_tile_tokens(&kernel->tiling);
    return max_u64(tokens, n) - min_u64(tokens, n);
}

struct kernel anymul_select_kernel_for_tokens(const struct kernel_list *kernels, uint32_t n) {
    struct kernel best = kernels->kernels[0];
    for (uint32_t i = 1; i < kernels->count; i++) {
        if (get_distance_to_tile(&kernels->kernels[i], n) < get_distance_to_tile(&best, n)) {
            best = kernels->kernels[i];
        }
    }
    return best;
}

struct check_case anymul_make_default_case(struct case_builder *builder) {
    struct check_case test = {.w.type = ANYMUL_Q4_0, .m = 37, .k = 320, .n = 5};
    if (builder->kernels.count) {
        const struct kernel kernel =
            builder->kernels.kernels[builder->next_kernel_index++ % builder->kernels.count];
        test.choice.kernel = kernel;
        test.m += count_tile_rows(&kernel.tiling) - PANEL_ROWS;
        test.n = count_tile_tokens(&kernel.tiling) + 3;
    }
    return test;
}

static void add_for_each_tier(struct case_builder builder, const struct group *group) {
    const uint32_t first_kernel_index = builder.next_kernel_index;
    for (anymul_tier tier = ANYMUL_TIER_VECTOR; tier <= ANYMUL_TIER_DIRECT; tier++) {
        builder.next_kernel_index = first_kernel_index;
        builder.kernels = anymul_list_tier_kernels(builder.planner, tier);
        if (builder.kernels.count) {
            group->write(&builder);
        }
    }
}

void anymul_write_groups(const struct planner *planner, const struct group *groups,
                         size_t group_count, struct case_list *list) {
    for (uint32_t i = 0; i < group_count; i++) {
        struct case_builder builder = {planner, list, groups[i].name, .next_kernel_index = i};
        if (groups[i].scope == PLANNER_CHOICE) {
            groups[i].write(&builder);
        } else {
            add_for_each_tier(builder, &groups[i]);
        }
    }
}

uint64_t anymul_get_binding_limit(const struct check_case *test, uint32_t panel_count) {
    const struct format *format = anymul_get_format(test->w.type);
    const uint32_t k = (uint32_t)round_up(test->k, format->block_values);
    const uint64_t words = anymul_count_table_words(&format->layout) +
                           (uint64_t)panel_count * anymul_count_panel_words(&format->layout, k);
    uint64_t bytes = words * sizeof(uint32_t);

    /* The planner never splits a tile, so a binding must hold one at any stride. */
    const struct fixture fixture = anymul_lay_out_fixture(test);
    for (int slot = test->w_is_view ? BINDING_W : BINDING_X; slot <= BINDING_Y; slot++) {
        const struct operand_geometry *geometry = &fixture.geometries[slot];
        const uint64_t tile = (uint64_t)TILE_COLUMNS * geometry->block_stride +
                              (slot == BINDING_W ? PANEL_ROWS * geometry->strides[0] : 0);
        bytes = max_u64(bytes, tile + ANYMUL_ALIGNMENT_BYTES);
    }
    return round_up(bytes, ANYMUL_ALIGNMENT_BYTES);
}

static uint64_t lower_limit(uint64_t limit, uint64_t requested) {
    return requested ? min_u64(limit, requested) : limit;
}

struct capabilities anymul_limit_capabilities(struct capabilities capabilities,
                                              const struct limits *limits) {
    capabilities.max_binding_bytes =
        lower_limit(capabilities.max_binding_bytes, limits->max_binding_bytes);
    capabilities.max_products = lower_limit(capabilities.max_products, limits->max_products);
    capabilities.max_workgroups =
        (uint32_t)lower_limit(capabilities.max_workgroups, limits->max_workgroups);
    capabilities.exclusive_buffers |= limits->exclusive_buffers;
    return capabilities;
}
