#define _DEFAULT_SOURCE
#include "memory.h"

#if defined(__linux__)
#include <sys/mman.h>
#endif

#define HUGE_PAGE ((size_t)2 << 20)
#define CACHE_LINE 64

bool buffer_reserve(Buffer *buffer, size_t extra) {
    if (buffer->data && extra <= buffer->capacity - buffer->size) return true;
    size_t capacity = buffer->size + extra + buffer->size / 2 + CACHE_LINE;
    uint8_t *data = realloc(buffer->data, capacity);
    if (!data) return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

bool buffer_append(Buffer *buffer, const void *data, size_t size) {
    if (!buffer_reserve(buffer, size)) return false;
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    return true;
}

void buffer_free(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){0};
}

void prefer_huge_pages(void *region, size_t size) {
#if defined(MADV_HUGEPAGE)
    size_t skip = -(uintptr_t)region % HUGE_PAGE;
    if (size >= skip + HUGE_PAGE)
        madvise((uint8_t *)region + skip, (size - skip) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#else
    (void)region, (void)size;
#endif
}

/* The block that calloc returned is remembered just before the aligned address. */
void *pages_allocate(size_t size) {
    size_t alignment = size >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE;
    uint8_t *block = calloc(size + alignment + sizeof block, 1);
    if (!block) return NULL;
    uint8_t *pages = block + sizeof block;
    pages += -(uintptr_t)pages % alignment;
    memcpy(pages - sizeof block, &block, sizeof block);
    prefer_huge_pages(pages, size);
    return pages;
}

void pages_free(void *pages) {
    if (pages) free(((void **)pages)[-1]);
}
