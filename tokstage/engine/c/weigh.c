#include "weigh.h"

#define SOON 8 /* uses from now */

/* All that one use reads and writes, in one cache line. */
typedef struct {
    Weight weight;
    uint32_t shorter, last_passage;
    uint8_t rival; /* the length of the match that would win if it changed sides */
    bool is_chosen;
    uint8_t padding[22];
} Account;

typedef struct {
    Account *accounts;
    uint8_t *steps; /* for each candidate, the length of its longest chosen prefix */
    uint32_t *costs, *starts;
} Ledger;

static void open_accounts(Ledger ledger, Pool pool) {
    for (size_t i = 0; i < pool.count; i++) {
        uint32_t prefix = (uint32_t)i;
        while (!pool.chosen[prefix]) prefix = pool.shorter[prefix];
        ledger.steps[i] = (uint8_t)pool.lengths[prefix];
    }
    for (size_t i = 0; i < pool.count; i++)
        ledger.accounts[i] = (Account){
            .shorter = pool.shorter[i],
            .last_passage = UINT32_MAX,
            .rival = pool.chosen[i] ? ledger.steps[pool.shorter[i]] : (uint8_t)pool.lengths[i],
            .is_chosen = pool.chosen[i],
        };
}

static inline void credit(Account *account, uint32_t passage, int64_t weight, int64_t saved) {
    bool is_first = account->last_passage != passage;
    account->last_passage = passage;
    account->weight.first_savings += is_first ? saved * weight : 0;
    account->weight.repeat_savings += is_first ? 0 : saved * weight;
    account->weight.uses += weight;
    account->weight.places += is_first ? weight : 0;
}

static void weigh_passage(Ledger ledger, const uint32_t *longest, size_t size, uint32_t passage,
                          int64_t weight) {
    uint32_t *costs = ledger.costs, *starts = ledger.starts;
    memset(costs + size, 0, LONGEST_STRING * sizeof *costs);
    for (size_t at = size; at--;) {
        starts[at] = ledger.steps[longest[at]];
        costs[at] = 1 + costs[at + starts[at]];
    }
    size_t count = 0;
    for (size_t at = 0, step; at < size; at += step) {
        step = starts[at];
        starts[count++] = (uint32_t)at;
        PREFETCH(&ledger.accounts[longest[at]]);
    }
    for (size_t i = 0; i < count; i++) {
        const Account *later = &ledger.accounts[longest[starts[smaller(i + SOON, count - 1)]]];
        PREFETCH(&ledger.accounts[later->shorter]);
        const uint32_t *from = costs + starts[i];
        Account *account = &ledger.accounts[longest[starts[i]]];
        for (; !account->is_chosen; account = &ledger.accounts[account->shorter])
            credit(account, passage, weight, (int64_t)from[0] - 1 - from[account->rival]);
        credit(account, passage, weight, (int64_t)from[account->rival] + 1 - from[0]);
    }
}

Outcome weigh(Pool pool, Passages passages, Weight *weights) {
    size_t most = 0;
    for (size_t i = 0, start = 0; i < passages.count; start = passages.ends[i++])
        if (passages.ends[i] - start > most) most = passages.ends[i] - start;
    Ledger ledger = {
        .accounts = pages_allocate(pool.count * (sizeof(Account) + 1)),
        .costs = malloc((2 * most + LONGEST_STRING) * sizeof(uint32_t)),
    };
    bool done = ledger.accounts && ledger.costs;
    if (done) {
        ledger.steps = (uint8_t *)(ledger.accounts + pool.count);
        ledger.starts = ledger.costs + most + LONGEST_STRING;
        open_accounts(ledger, pool);
    }
    bool is_sound = true;
    for (uint32_t i = 0, start = 0; done && i < passages.count; start = passages.ends[i++]) {
        const uint32_t *longest = passages.longest + start, size = passages.ends[i] - start;
        /* Checked only now, so that the text comes from memory once. */
        if (!(is_sound = are_below(longest, size, (uint32_t)pool.count))) break;
        weigh_passage(ledger, longest, size, i, passages.weights[i]);
    }
    for (size_t i = 0; done && i < pool.count; i++) weights[i] = ledger.accounts[i].weight;
    pages_free(ledger.accounts);
    free(ledger.costs);
    return !done ? NO_MEMORY : is_sound ? BUILT : BAD_STRINGS;
}
