/* Finding the touches that overlap one, in a treap ordered by where they begin. */
#include "core/graph/footprint.h"

static uint64_t priority(const offload_touch *touch) { return offload_mix((uintptr_t)touch); }

static bool precedes(const offload_touch *a, const offload_touch *b) {
  return a->begin != b->begin ? a->begin < b->begin : (uintptr_t)a < (uintptr_t)b;
}

static offload_touch *refresh(offload_touch *tree) {
  tree->furthest = tree->end;
  for (int side = 0; side < 2; side++)
    if (tree->children[side] && tree->children[side]->furthest > tree->furthest)
      tree->furthest = tree->children[side]->furthest;
  return tree;
}

static offload_touch *insert(offload_touch *tree, offload_touch *touch) {
  if (!tree) return refresh(touch);
  int side = precedes(tree, touch);
  offload_touch *child = tree->children[side] = insert(tree->children[side], touch);
  if (touch->end > tree->furthest) tree->furthest = touch->end;
  if (child != touch || priority(child) <= priority(tree)) return tree;
  tree->children[side] = child->children[!side];
  child->children[!side] = refresh(tree);
  return refresh(child);
}

static offload_touch *join(offload_touch *left, offload_touch *right) {
  if (!left || !right) return left ? left : right;
  if (priority(left) > priority(right)) {
    left->children[1] = join(left->children[1], right);
    return refresh(left);
  }
  right->children[0] = join(left, right->children[0]);
  return refresh(right);
}

static offload_touch *without(offload_touch *tree, const offload_touch *touch) {
  if (tree == touch) return join(tree->children[0], tree->children[1]);
  int side = precedes(tree, touch);
  tree->children[side] = without(tree->children[side], touch);
  return tree->furthest == touch->end ? refresh(tree) : tree;
}

void offload_index_touch(offload_touch *touch) {
  offload_touch **tree = &touch->territory->trees[touch->writes];
  touch->children[0] = touch->children[1] = NULL;
  if (touch->begin < touch->end) *tree = insert(*tree, touch);
}

void offload_unindex_touch(offload_touch *touch) {
  offload_touch **tree = &touch->territory->trees[touch->writes];
  if (touch->begin < touch->end) *tree = without(*tree, touch);
}

static offload_status add_overlaps(const offload_touch *tree, const offload_touch *touch,
                                   offload_hazards *hazards) {
  for (; tree && tree->furthest > touch->begin; tree = tree->children[1]) {
    OFFLOAD_TRY(add_overlaps(tree->children[0], touch, hazards));
    if (tree->begin >= touch->end) break;
    if (tree->end <= touch->begin || tree->position == touch->position) continue;
    bool earlier = tree->position < touch->position;
    OFFLOAD_TRY(offload_add_hazard(hazards, (earlier ? tree : touch)->position,
                                   (earlier ? touch : tree)->position));
  }
  return OFFLOAD_OK;
}

offload_status offload_find_overlaps(const offload_touch *touch, offload_hazards *hazards) {
  if (touch->begin == touch->end) return OFFLOAD_OK;
  if (touch->writes) OFFLOAD_TRY(add_overlaps(touch->territory->trees[0], touch, hazards));
  return add_overlaps(touch->territory->trees[1], touch, hazards);
}
