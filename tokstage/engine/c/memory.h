/* Growing byte buffers, and large allocations that are cheap to touch. */
#pragma once

#include "base.h"

#define CACHE_LINE 64
#define HUGE_PAGE ((size_t)2 << 20)

typedef struct {
    uint8_t *data;
    size_t size, capacity;
} Buffer;

/* Both return false when memory runs out, and then leave the buffer as it was. */
bool buffer_reserve(Buffer *buffer, size_t extra);
bool buffer_append(Buffer *buffer, const void *data, size_t size);
void buffer_free(Buffer *buffer);

/* Zeroed memory aligned to a cache line, or NULL. */
void *pages_allocate(size_t size);
void pages_free(void *pages);

/* Asks for huge pages under a large region that is about to be filled. Faulting in
 * 4 KiB pages would cost as much as encoding into them. */
void prefer_huge_pages(void *region, size_t size);
