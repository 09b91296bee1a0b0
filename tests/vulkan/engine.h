/* A mock engine: a Vulkan device, buffers and command buffers that are not anymul's. Its
 * own calls go straight to the loader, and anymul's go through the interposer. */
#ifndef ANYMUL_TESTS_ENGINE_H
#define ANYMUL_TESTS_ENGINE_H

#include "sample.h"

#include <anymul/vulkan.h>

struct engine {
    anymul_vulkan_desc desc; /* ready to adopt; points into the engine */
    anymul_vulkan_features features;
    VkDeviceCreateInfo create_info;
};

enum features { NO_FEATURES, QUERIED_FEATURES };

void open_engine(struct engine *engine, uint32_t api_version, enum features features);
void close_engine(struct engine *engine);

/* A host-visible buffer. */
struct engine_buffer {
    VkBuffer handle;
    VkDeviceMemory memory;
    anymul_buffer buffer;
    void *data;
};

struct engine_buffer create_engine_buffer(const struct engine *engine, uint64_t size_bytes);
void destroy_engine_buffer(const struct engine *engine, struct engine_buffer mapped);

/* A command buffer that is always open, with the sample's X and a Y of its own. */
struct frame {
    const struct engine *engine;
    VkCommandPool pool;
    VkCommandBuffer commands;
    struct engine_buffer x, y;
};

struct frame create_frame(const struct engine *engine);
void destroy_frame(struct frame frame);

/* Multiplies the frame's first n tokens. */
anymul_problem get_frame_problem(const struct frame *frame, const anymul_weights *weights,
                                 uint32_t n);

/* Ends and submits the commands, without waiting. The frame can then only be destroyed. */
void submit_frame(const struct frame *frame);

/* Clears Y, runs the commands and reopens them. Returns whether n rows of Y are correct. */
bool run_frame(const struct frame *frame, uint32_t n);

#endif
