/* ggml's nodes as anymul's problems. */
#ifndef ANYMUL_GGML_GRAPH_H
#define ANYMUL_GGML_GRAPH_H

#include "ggml-anymul.h"

#include <anymul/anymul.h>
#include <ggml.h>

bool supports_node(const anymul_device *device, const struct ggml_tensor *node);

/* Runs a graph of supported nodes, and waits for it. */
enum ggml_status run_graph(anymul_device *device, struct ggml_cgraph *graph);

ggml_anymul_get_totals get_totals;

#endif
