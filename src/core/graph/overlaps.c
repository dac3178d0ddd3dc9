/* Finding the accesses that overlap one, in a treap ordered by where they begin. */
#include "core/graph/footprint.h"

static uint64_t priority(const offload_node_access *access) {
  return offload_mix((uintptr_t)access);
}

static bool precedes(const offload_node_access *a, const offload_node_access *b) {
  return a->begin != b->begin ? a->begin < b->begin : (uintptr_t)a < (uintptr_t)b;
}

static offload_node_access *refresh(offload_node_access *tree) {
  tree->furthest = tree->end;
  for (int side = 0; side < 2; side++)
    if (tree->children[side] && tree->children[side]->furthest > tree->furthest)
      tree->furthest = tree->children[side]->furthest;
  return tree;
}

static offload_node_access *insert(offload_node_access *tree, offload_node_access *access) {
  if (!tree) return refresh(access);
  int side = precedes(tree, access);
  offload_node_access *child = tree->children[side] = insert(tree->children[side], access);
  if (access->end > tree->furthest) tree->furthest = access->end;
  if (child != access || priority(child) <= priority(tree)) return tree;
  tree->children[side] = child->children[!side];
  child->children[!side] = refresh(tree);
  return refresh(child);
}

static offload_node_access *join(offload_node_access *left, offload_node_access *right) {
  if (!left || !right) return left ? left : right;
  if (priority(left) > priority(right)) {
    left->children[1] = join(left->children[1], right);
    return refresh(left);
  }
  right->children[0] = join(left, right->children[0]);
  return refresh(right);
}

static offload_node_access *without(offload_node_access *tree, const offload_node_access *access) {
  if (tree == access) return join(tree->children[0], tree->children[1]);
  int side = precedes(tree, access);
  tree->children[side] = without(tree->children[side], access);
  return tree->furthest == access->end ? refresh(tree) : tree;
}

void offload_index_access(offload_node_access *access) {
  offload_node_access **tree = &access->set->trees[access->writes];
  access->children[0] = access->children[1] = NULL;
  if (access->begin < access->end) *tree = insert(*tree, access);
}

void offload_unindex_access(offload_node_access *access) {
  offload_node_access **tree = &access->set->trees[access->writes];
  if (access->begin < access->end) *tree = without(*tree, access);
}

static offload_status add_overlaps(const offload_node_access *tree,
                                   const offload_node_access *access, offload_hazards *hazards) {
  for (; tree && tree->furthest > access->begin; tree = tree->children[1]) {
    OFFLOAD_TRY(add_overlaps(tree->children[0], access, hazards));
    if (tree->begin >= access->end) break;
    if (tree->end <= access->begin || tree->position == access->position) continue;
    bool earlier = tree->position < access->position;
    OFFLOAD_TRY(offload_add_hazard(hazards, (earlier ? tree : access)->position,
                                   (earlier ? access : tree)->position));
  }
  return OFFLOAD_OK;
}

offload_status offload_find_overlaps(const offload_node_access *access, offload_hazards *hazards) {
  if (access->begin == access->end) return OFFLOAD_OK;
  if (access->writes) OFFLOAD_TRY(add_overlaps(access->set->trees[0], access, hazards));
  return add_overlaps(access->set->trees[1], access, hazards);
}
