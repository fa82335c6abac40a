#define _DEFAULT_SOURCE
#include "memory.h"

#if defined(__linux__)
#include <sys/mman.h>
#endif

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

/* Where an allocation came from, kept just before the address that is handed out. */
typedef struct {
    void *block;
    size_t mapped; /* zero if it came from calloc */
} Origin;

/* A table is mapped afresh, since memory that malloc has used before is already in small pages,
 * and random lookups there miss the TLB. */
static Origin obtain(size_t size, size_t *alignment) {
#if defined(MADV_HUGEPAGE) && !defined(__SANITIZE_ADDRESS__)
    if (size >= HUGE_PAGE / 8) {
        size_t mapped = size + 3 * HUGE_PAGE;
        void *block =
            mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *alignment = HUGE_PAGE;
        return (Origin){block == MAP_FAILED ? NULL : block, mapped};
    }
#endif
    *alignment = CACHE_LINE;
    return (Origin){calloc(size + CACHE_LINE + sizeof(Origin), 1), 0};
}

void *pages_allocate(size_t size) {
    size_t alignment;
    Origin origin = obtain(size, &alignment);
    if (!origin.block) return NULL;
    uint8_t *pages = (uint8_t *)origin.block + sizeof origin;
    pages += -(uintptr_t)pages % alignment;
    memcpy(pages - sizeof origin, &origin, sizeof origin);
    if (origin.mapped) prefer_huge_pages(pages, size + HUGE_PAGE - 1);
    return pages;
}

void pages_free(void *pages) {
    if (!pages) return;
    Origin origin = ((Origin *)pages)[-1];
    if (!origin.mapped) free(origin.block);
#if defined(MADV_HUGEPAGE)
    else munmap(origin.block, origin.mapped);
#endif
}
