/* How the threads that compute one node share its work. A thread claims small pieces as it goes, so one that
 * has lost its core to another program holds up a single piece, and not half of the node.
 */
#pragma once
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "vectors.h"

enum { SPINS_BEFORE_SLEEP = 2000 };

typedef struct {
    void *scratch;
    size_t capacity;
    atomic_int next_piece, arrived, round, sleepers;
} team;

INLINE int claim(team *crew) {
    return atomic_fetch_add(&crew->next_piece, 1);
}

/* Ends this thread's part in a stage. The last one to arrive has the pieces count from 0 again. */
static bool arrive(team *crew, int threads) {
    if (atomic_fetch_add(&crew->arrived, 1) < threads - 1) return false;
    crew->arrived = 0;
    crew->next_piece = 0;
    return true;
}

/* A barrier between two stages of a node. ggml has its own between nodes. */
static void meet(team *crew, int threads) {
    int round = crew->round;
    if (arrive(crew, threads)) {
        crew->round++;
        if (crew->sleepers) syscall(SYS_futex, &crew->round, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
        return;
    }
    for (int spins = 0; spins < SPINS_BEFORE_SLEEP; spins++) {
        if (crew->round != round) return;
        _mm_pause();
    }
    crew->sleepers++;
    while (crew->round == round) syscall(SYS_futex, &crew->round, FUTEX_WAIT_PRIVATE, round, NULL, NULL, 0);
    crew->sleepers--;
}

/* The scratch only grows, since llama.cpp may run a node again without showing it to be a new one. */
static bool make_room(team *crew, size_t bytes) {
    if (bytes <= crew->capacity) return true;
    void *larger = aligned_alloc(64, (bytes + 63) / 64 * 64);
    if (!larger) return false;
    free(crew->scratch);
    crew->scratch = larger;
    crew->capacity = bytes;
    return true;
}

INLINE int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

INLINE int64_t pieces_of(int64_t count, int64_t size) {
    return (count + size - 1) / size;
}
