/* Describing a graph in Graphviz's language. */
#include <inttypes.h>

#include "core/graph/fusion.h"

/* An edge's label has at most this many lines, found in at most this many comparisons. */
enum { MOST_LINES = 8, MOST_COMPARISONS = 1 << 16 };

/* Adds text inside a quoted label, so that it shows as it is. */
static void add_text(offload_buffer *text, const char *words) {
  for (const unsigned char *at = (const unsigned char *)words; *at; at++) {
    if (*at == '"' || *at == '\\')
      offload_buffer_print(text, "\\%c", *at);
    else if (*at == '&')
      offload_buffer_print(text, "&amp;");
    else
      offload_buffer_add(text, *at < ' ' ? (const unsigned char *)" " : at, 1);
  }
}

static void add_alternatives(offload_buffer *text, const offload_choice *choice) {
  for (size_t i = 0; i < choice->alternatives.count; i++) {
    const offload_alternative *alternative = &choice->alternatives.items[i];
    offload_buffer_print(text, "\\n");
    if (alternative->name) {
      add_text(text, alternative->name);
      offload_buffer_print(text, ": ");
    }
    add_text(text, offload_operation_name(alternative->operation));
    if (i == choice->active) offload_buffer_print(text, " (active)");
  }
}

static void add_nodes(offload_buffer *text, const offload_graph *graph, uint32_t begin,
                      uint32_t end);

/* What is inside a node stands in a frame, with dashed lines to the nodes that start it. */
static void add_frame(offload_buffer *text, const offload_node *node, uint32_t begin, uint32_t end,
                      const char *title) {
  if (begin == end) return;
  offload_node **nodes = node->graph->nodes.items;
  int indent = 2 * (int)node->depth + 2;
  offload_buffer_print(text, "%*ssubgraph cluster_%u {\n%*s  label=\"%s\";\n", indent, "", begin,
                       indent, "", title);
  add_nodes(text, node->graph, begin, end);
  offload_buffer_print(text, "%*s}\n", indent, "");
  for (uint32_t at = begin; at < end; at += nodes[at]->size)
    if (!nodes[at]->after.count)
      offload_buffer_print(text, "%*sn%u -> n%u [style=dashed];\n", indent, "", node->number + 1,
                           nodes[at]->number + 1);
}

static void add_node(offload_buffer *text, const offload_node *node) {
  bool control = node->kind == OFFLOAD_LOOP_NODE || node->kind == OFFLOAD_BRANCH_NODE;
  offload_buffer_print(text, "%*sn%u [label=\"", 2 * (int)node->depth + 2, "", node->number + 1);
  add_text(text, offload_node_name(node));
  if (node->choice && !node->choice->plain) add_alternatives(text, node->choice);
  if (node->times != 1) offload_buffer_print(text, "\\n%" PRIu64 " times", node->times);
  offload_buffer_print(text, "\"%s];\n", control ? ", shape=diamond" : "");
  uint32_t begin = node->position + 1, middle = offload_node_second_arm(node),
           end = node->position + node->size;
  add_frame(text, node, begin, middle, node->kind == OFFLOAD_BRANCH_NODE ? "yes" : "body");
  add_frame(text, node, middle, end, "no");
}

/* ---- Edges ---- */

typedef struct label {
  offload_buffer *text;
  const offload_graph *graph;
  uint32_t lines, comparisons;
  offload_byte_access named[MOST_LINES];
} label;

static bool is_full(const label *edge) {
  return edge->lines == MOST_LINES || edge->comparisons >= MOST_COMPARISONS;
}

static void begin_line(label *edge, offload_byte_access bytes) {
  if (edge->lines) offload_buffer_print(edge->text, "\\n");
  edge->named[edge->lines++] = bytes;
}

static bool is_named(const label *edge, offload_byte_access bytes) {
  for (uint32_t i = 0; i < edge->lines; i++)
    if (edge->named[i].uses == bytes.uses && edge->named[i].begin == bytes.begin &&
        edge->named[i].end == bytes.end)
      return true;
  return false;
}

static bool conflicts(label *edge, const offload_node *from, offload_byte_access bytes) {
  for (uint32_t at = from->position; at < from->position + from->size && !is_full(edge); at++) {
    edge->comparisons++;
    if (offload_node_conflicts(edge->graph->nodes.items[at], bytes)) return true;
  }
  return false;
}

/* An array goes by the name that the waiting node has for it. */
static void name_arrays(label *edge, const offload_node *from, const offload_operation *operation) {
  for (uint32_t i = 0; i < operation->work->access_count; i++) {
    const offload_work_access *access = &operation->work->accesses[i];
    offload_byte_access bytes = offload_access_bytes(access);
    if (is_named(edge, bytes) || !conflicts(edge, from, bytes)) continue;
    begin_line(edge, bytes);
    offload_value value;
    if (access->operand == OFFLOAD_NO_OPERAND ||
        offload_operation_value(operation, access->operand, &value) != OFFLOAD_OK) {
      offload_buffer_print(edge->text, "program state");
      continue;
    }
    if (operation->kernel) {
      const char *name = operation->kernel->signature->parameters[access->operand - 1].name;
      add_text(edge->text, name ? name : "");
      offload_buffer_print(edge->text, ": ");
    }
    add_text(edge->text, offload_value_text(&value).text);
  }
}

static void add_edge(offload_buffer *text, const offload_node *from, const offload_node *to) {
  label edge = {.text = text, .graph = to->graph};
  offload_buffer_print(text, "%*sn%u -> n%u [label=\"", 2 * (int)to->depth + 2, "",
                       from->number + 1, to->number + 1);
  for (uint32_t at = to->position; at < to->position + to->size && !is_full(&edge); at++) {
    const offload_node *inner = edge.graph->nodes.items[at];
    for (size_t i = 0; i < offload_node_alternatives(inner); i++)
      name_arrays(&edge, from, inner->choice->alternatives.items[i].operation);
  }
  if (is_full(&edge))
    offload_buffer_print(text, "\\n...");
  else if (!edge.lines && from->visited == edge.graph->searches)
    offload_buffer_print(text, "after");
  offload_buffer_print(text, "\"];\n");
}

/* Nodes that run as one kernel stand in a shaded frame. */
static void add_chain(offload_buffer *text, const offload_node *first, const offload_chain *chain) {
  int indent = 2 * (int)first->depth + 2;
  offload_buffer_print(text, "%*ssubgraph cluster_fused_%u {\n%*s  label=\"fused\"; style=filled;",
                       indent, "", chain->begin, indent, "");
  for (size_t i = 0; i < chain->members.count; i++)
    offload_buffer_print(text, " n%u;", offload_chain_node(first->graph, chain, i)->number + 1);
  offload_buffer_print(text, "\n%*s}\n", indent, "");
}

static void add_nodes(offload_buffer *text, const offload_graph *graph, uint32_t begin,
                      uint32_t end) {
  offload_node **nodes = graph->nodes.items;
  for (uint32_t at = begin; at < end; at += nodes[at]->size) {
    offload_node *node = nodes[at];
    const offload_chain *chain = offload_fused_chain(node);
    if (chain && chain->begin == at) add_chain(text, node, chain);
    add_node(text, node);
    uint64_t search = ++node->graph->searches;
    for (size_t i = 0; i < node->explicit_edges.count; i++)
      node->explicit_edges.items[i].from->visited = search;
    for (size_t i = node->after.count; i-- > 0;) add_edge(text, nodes[node->after.items[i]], node);
  }
}

offload_status offload_graph_dot(offload_graph *graph, offload_buffer *text) {
  OFFLOAD_TRY(offload_graph_analyse(graph));
  offload_buffer_print(text, "digraph offload {\n  node [shape=box];\n");
  add_nodes(text, graph, 0, (uint32_t)graph->nodes.count);
  offload_buffer_print(text, "}\n");
  return offload_buffer_status(text);
}
