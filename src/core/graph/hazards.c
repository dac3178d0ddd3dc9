/* Finding the hazards on one memory, in time that is nearly linear in its accesses.
 *
 * The memory is cut into pieces, each with its last writer and its readers since.
 * Exact hazards can be quadratic in number: n writers of slices, then n readers of
 * the whole. So an access that meets a crowd is treated as a write of all the pieces
 * that it meets. Later accesses then wait for it alone, which is safe, and still lets
 * them overlap one another. */
#include "core/graph/footprint.h"

enum { CROWD = 64 };
#define NONE UINT32_MAX

/* Pieces that were one share the older part of their lists. */
typedef struct reader {
  uint32_t position, next;
} reader;

/* Kept at the index of the cut where it begins, and ends at the cut `end`. */
typedef struct piece {
  uint32_t end, writer, readers, reader_count;
} piece;

typedef struct tracker {
  OFFLOAD_LIST(const offload_node_access *) accesses;
  OFFLOAD_LIST(uint64_t) cuts; /* every offset at which an access begins or ends, in order */
  piece *pieces;
  /* A bit for each cut at which a piece begins, and one for each of those words that is not 0. */
  uint64_t *begins, *summary;
  OFFLOAD_LIST(reader) readers;
  offload_hazards *hazards;
} tracker;

static uint64_t bit(uint32_t index) { return (uint64_t)1 << index % 64; }
static uint32_t highest(uint64_t word) { return 63 - (uint32_t)__builtin_clzll(word); }

static void begin_piece(tracker *track, uint32_t cut) {
  track->begins[cut / 64] |= bit(cut);
  track->summary[cut / 64 / 64] |= bit(cut / 64);
}

static void drop_piece(tracker *track, uint32_t cut) {
  track->begins[cut / 64] &= ~bit(cut);
  if (!track->begins[cut / 64]) track->summary[cut / 64 / 64] &= ~bit(cut / 64);
}

/* A piece always begins at cut 0. */
static uint32_t piece_around(const tracker *track, uint32_t cut) {
  uint32_t word = cut / 64, group = word / 64;
  uint64_t bits = track->begins[word] & (2 * bit(cut) - 1);
  if (bits) return 64 * word + highest(bits);
  for (bits = track->summary[group] & (bit(word) - 1); !bits;) bits = track->summary[--group];
  word = 64 * group + highest(bits);
  return 64 * word + highest(track->begins[word]);
}

static uint32_t find_cut(const tracker *track, uint64_t offset) {
  size_t low = 0, high = track->cuts.count - 1;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (track->cuts.items[middle] < offset)
      low = middle + 1;
    else
      high = middle;
  }
  return (uint32_t)low;
}

/* Makes a piece begin at the cut. False if that would split one with a crowd of readers. */
static bool split(tracker *track, uint32_t cut) {
  if (cut == track->cuts.count - 1) return true;
  piece *whole = &track->pieces[piece_around(track, cut)];
  if (whole == &track->pieces[cut]) return true;
  if (whole->reader_count > CROWD) return false;
  track->pieces[cut] = *whole;
  whole->end = cut;
  begin_piece(track, cut);
  return true;
}

static offload_status wait_for(tracker *track, uint32_t from, uint32_t to) {
  return from == NONE || from == to ? OFFLOAD_OK : offload_add_hazard(track->hazards, from, to);
}

static offload_status read_pieces(tracker *track, uint32_t position, uint32_t begin, uint32_t end) {
  for (uint32_t at = begin; at < end; at = track->pieces[at].end) {
    piece *part = &track->pieces[at];
    OFFLOAD_TRY(wait_for(track, part->writer, position));
    OFFLOAD_TRY(OFFLOAD_APPEND(&track->readers, ((reader){position, part->readers})));
    part->readers = (uint32_t)track->readers.count - 1;
    part->reader_count++;
  }
  return OFFLOAD_OK;
}

static offload_status write_pieces(tracker *track, uint32_t position, uint32_t begin,
                                   uint32_t end) {
  uint32_t at = begin;
  for (; at < end; at = track->pieces[at].end) {
    const piece *part = &track->pieces[at];
    OFFLOAD_TRY(wait_for(track, part->writer, position));
    for (uint32_t i = part->readers; i < track->readers.count; i = track->readers.items[i].next)
      OFFLOAD_TRY(wait_for(track, track->readers.items[i].position, position));
    if (at != begin) drop_piece(track, at);
  }
  track->pieces[begin] = (piece){at, position, NONE, 0};
  return OFFLOAD_OK;
}

static offload_status track_access(tracker *track, const offload_node_access *access) {
  uint32_t begin = find_cut(track, access->begin), end = find_cut(track, access->end), count = 0;
  bool writes = access->writes;
  writes |= !split(track, begin);
  writes |= !split(track, end);
  begin = piece_around(track, begin);
  for (uint32_t at = begin; at < end && !writes; at = track->pieces[at].end)
    writes = ++count > CROWD;
  return (writes ? write_pieces : read_pieces)(track, access->position, begin, end);
}

static int compare_positions(const void *first, const void *second) {
  const offload_node_access *a = *(const offload_node_access *const *)first;
  const offload_node_access *b = *(const offload_node_access *const *)second;
  return (a->position > b->position) - (a->position < b->position);
}

static offload_status gather(tracker *track, const offload_link *link) {
  for (; link; link = link->next) {
    const offload_node_access *access = OFFLOAD_CONTAINER(link, offload_node_access, link);
    if (access->begin == access->end) continue;
    OFFLOAD_TRY(OFFLOAD_APPEND(&track->accesses, access));
    OFFLOAD_TRY(OFFLOAD_APPEND(&track->cuts, access->begin));
    OFFLOAD_TRY(OFFLOAD_APPEND(&track->cuts, access->end));
  }
  return OFFLOAD_OK;
}

static offload_status track_all(tracker *track, const offload_access_set *set) {
  OFFLOAD_TRY(gather(track, set->accesses));
  OFFLOAD_TRY(gather(track, set->aliases));
  if (track->accesses.count < 2) return OFFLOAD_OK;
  qsort(track->accesses.items, track->accesses.count, sizeof(offload_node_access *),
        compare_positions);
  size_t count = track->cuts.count = offload_sort_words(track->cuts.items, track->cuts.count);
  size_t words = count / 64 + 1;
  track->pieces = calloc(count, sizeof *track->pieces);
  track->begins = calloc(words + words / 64 + 1, sizeof *track->begins);
  if (!track->pieces || !track->begins) return offload_out_of_memory();
  track->summary = track->begins + words;
  track->pieces[0] = (piece){(uint32_t)count - 1, NONE, NONE, 0};
  begin_piece(track, 0);
  for (size_t i = 0; i < track->accesses.count; i++)
    OFFLOAD_TRY(track_access(track, track->accesses.items[i]));
  return OFFLOAD_OK;
}

offload_status offload_find_hazards(const offload_access_set *set, offload_hazards *hazards) {
  tracker track = {.hazards = hazards};
  offload_status status = track_all(&track, set);
  free(track.accesses.items);
  free(track.cuts.items);
  free(track.pieces);
  free(track.begins);
  free(track.readers.items);
  return status;
}

static int compare_words(const void *first, const void *second) {
  uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
  return (a > b) - (a < b);
}

size_t offload_sort_words(uint64_t *words, size_t count) {
  if (count < 2) return count;
  qsort(words, count, sizeof *words, compare_words);
  size_t distinct = 1;
  for (size_t i = 1; i < count; i++)
    if (words[i] != words[distinct - 1]) words[distinct++] = words[i];
  return distinct;
}
