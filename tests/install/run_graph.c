/* Prints the RMS norm of {1, 2, 3, 4}, computed by a graph through the installed headers. */
#include <anymul/graph.h>
#include <stdio.h>

int main(void) {
    float values[] = {1, 2, 3, 4};
    anymul_error error;
    anymul_device *device = NULL;
    anymul_graph *graph = NULL;
    anymul_tensor_view view = {.sizes = {4}};
    if (anymul_device_open(NULL, &device, &error) ||
        anymul_buffer_create(device, sizeof values, &view.buffer, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    const anymul_node node = {.op = ANYMUL_OP_NORM, .norm = {.x = view, .y = view}};
    const anymul_transfer transfer = {
        .buffer = view.buffer, .data = values, .size_bytes = sizeof values};
    const anymul_graph_run_desc run = {
        .uploads = &transfer, .upload_count = 1, .downloads = &transfer, .download_count = 1};
    if (anymul_graph_create(device, &(anymul_graph_desc){.nodes = &node, .node_count = 1}, &graph,
                            &error) ||
        anymul_graph_run(graph, &run, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    printf("%.9g %.9g %.9g %.9g\n", values[0], values[1], values[2], values[3]);
    anymul_graph_destroy(graph);
    anymul_buffer_destroy(device, view.buffer);
    anymul_device_destroy(device);
    return 0;
}
