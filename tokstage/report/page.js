// Fills each section of the page.

const byId = id => document.getElementById(id);
const STAGES = ["Specials", "Stage 1", "Stage 2", "Stage 3"], MOST_RESULTS = 60, MOST_UNKNOWN = 30;
const countsAreLater = figures.counts_version > figures.version;
const whole = number => number.toLocaleString("en");
const percent = share => (share && Math.abs(share) < 0.0005 ? "<0.1%" : `${(share * 100).toFixed(1)}%`.replace("-", "−"));
const versionName = ({ version, name }) => (name ? `${version} (${visible(name)})` : `${version}`);

function facts(id) {
  const { version } = figures.versions.find(each => id < each.vocab_size);
  const when = countsAreLater ? ` by version ${figures.counts_version}` : "";
  const how = stageOf(id) === 2 ? " as a whole word" : "";
  const seen = frequencies[id] === null ? "" : `, seen ${whole(frequencies[id])}×${when}${how}`;
  return `${kindOf(id)} ${id}, version ${version}${seen}${id in retiredIn ? `, retired in version ${retiredIn[id]}` : ""}`;
}

function tree(id) {
  const item = element("li", "", token(id), element("span", "note", facts(id)));
  if (recipes[id]) item.append(element("ul", "", ...recipes[id].map(tree)));
  else if (stageOf(id) === 2) item.append(inReadingOrder("letters", [...texts[id]].flatMap(letter => charIds.get(letter) ?? [])));
  return item;
}

function showLineage(id) {
  fillGroup(byId("lineage"), element("ul", "", tree(id)));
}

let opener;

function openLineage(id, button) {
  const lineage = byId("lineage");
  if (!lineage.contains(button)) opener = button;
  showLineage(id);
  lineage.scrollIntoView({ block: "nearest" });
  lineage.querySelector(".token").focus();
}

function search() {
  const query = byId("search").value;
  const found = query ? find(query) : [...texts.keys()].filter(id => stageOf(id) === figures.stages && !(id in retiredIn));
  byId("no-match").hidden = !query || found.length > 0;
  const shown = found.length > MOST_RESULTS ? `, the first ${MOST_RESULTS} shown` : "";
  byId("matches").textContent = `${whole(found.length)} ${query ? "found" : `in Stage ${figures.stages}`}${shown}`;
  fillGroup(byId("results"), ...found.slice(0, MOST_RESULTS).map(id => token(id)));
  if (found.length) showLineage(found[0]);
  else fillGroup(byId("lineage"));
}

const byStage = amounts => amounts.map((amount, stage) => ({ name: STAGES[stage], colour: `stage-${stage}`, amount }));
const swatch = colour => element("span", `swatch ${colour}`);

// On a narrow screen a row is a block, in which each figure shows its column's name.
function fillTable(table, names, columns, rows) {
  const cell = (content, at) => {
    const node = element("td", at < names ? "name" : "", content);
    node.dataset.column = columns[at];
    return node;
  };
  const heads = columns.map((column, at) => element("th", at < names ? "name" : "", column));
  table.append(element("tr", "head", ...heads), ...rows.map(cells => element("tr", "", ...cells.map(cell))));
}

function showNotes(section, notes) {
  byId(section).hidden = false;
  byId(section).querySelector("h2").after(...notes.map(note => element("p", "notice", visible(note))));
}

function bar(parts, total) {
  const segment = ({ colour, amount }) => {
    const node = element("div", colour);
    node.style.width = `${(100 * amount) / total}%`;
    return node;
  };
  return element("div", "bar", ...parts.filter(part => part.amount).map(segment));
}

function showLegend() {
  const colour = (className, name) => [swatch(className), name], mark = text => [element("code", "", text)];
  const word = fixedStrings ? "A word with the space before it, or a piece of one." : "A word, a separator, or a piece of one.";
  const entries = [
    [colour("stage-0", STAGES[0]), eosId === null ? "A marker." : `A marker, such as ${labelOf(eosId)}.`],
    [colour("stage-1", STAGES[1]), "One character."],
    [colour("stage-2", STAGES[2]), dropsText ? "A word, in lower case." : word],
    figures.stages === 3 && [colour("stage-3", STAGES[3]), "A composition of lower IDs."],
    hasBytes && [colour("byte", "Bytes"), "Stage 1 tokens, such as <0xE2>, that spell a character without an ID."],
    !hasBytes && unknownId !== null && [colour("unknown", "Unknown"), "<UNK>, in place of a character without an ID."],
    !fixedStrings && [mark("▁"), "The start of a word, where a space is implied. Alone, it is <WORD_BOUND>."],
    !dropsText && [mark("␣"), "A space at either end of a token."],
    !dropsText && [mark("\\n"), "A line feed. Other unseen characters are \\t, \\r or a code point, as in \\u{a0}. A backslash is \\\\."],
    figures.retired && [[element("s", "", "Retired")], "A token that still decodes, and is no longer produced."],
  ];
  const entry = ([term, meaning]) => element("div", "", element("dt", "", ...term), element("dd", "note", meaning));
  byId("legend").append(...entries.filter(Boolean).map(entry));
}

function showTotals() {
  const card = (value, ...label) => element("div", "", element("span", "note", ...label), element("strong", "", value));
  const stages = figures.ids_by_stage.slice(0, figures.stages + 1), saving = figures.corpus?.savings.at(-1);
  byId("totals").append(
    card(whole(figures.vocab_size), "IDs"),
    ...stages.map((count, stage) => card(whole(count), swatch(`stage-${stage}`), STAGES[stage])),
    ...(figures.original_ids ? [card(whole(figures.vocab_size - figures.original_ids), "Added to the original")] : []),
    ...(figures.retired ? [card(whole(figures.retired), "Retired")] : []),
    ...(figures.corpus ? [card(figures.corpus.bytes_per_id.toFixed(2), "Bytes per ID")] : []),
    ...(saving ? [card(percent(saving.saved_share), `IDs saved since ${figures.original_ids ? "the original" : "version 1"}`)] : []));
}

// The figures count bytes and <UNK> in Stage 1. Here each has a share of its own.
function showShares({ ids, share_by_stage: shares, byte_ids: bytes, unknown_ids: unknown }) {
  const counts = shares.map(share => Math.round(share * ids));
  counts[1] -= bytes + unknown;
  const parts = [
    ...byStage(counts),
    { name: "Bytes", colour: "byte", amount: bytes },
    { name: "Unknown", colour: "unknown", amount: unknown },
  ].filter(part => part.amount);
  const label = ({ name, colour, amount }) => element("span", "legend note", swatch(colour), `${name} ${percent(amount / ids)}`);
  byId("shares").append(bar(parts, ids), ...parts.map(label));
}

function showUnknown({ unknown_characters: characters, byte_ids: bytes }) {
  const unknown = Object.entries(characters).sort((a, b) => b[1] - a[1]);
  if (bytes && !unknown.length) {
    byId("unknown").append(`Nothing is lost: characters without an ID took ${whole(bytes)} byte tokens.`);
    return;
  }
  const named = unknown.slice(0, MOST_UNKNOWN).flatMap(([character, count], at) =>
    [at ? ", " : "", element("bdi", "", visible(character)), ` ×${whole(count)}`]);
  const more = unknown.length > MOST_UNKNOWN ? ` and ${whole(unknown.length - MOST_UNKNOWN)} more` : "";
  byId("unknown").append("Unknown characters: ", ...(named.length ? named : ["none"]), `${more}.`);
  if (dropsText) byId("unknown").append(" This profile drops all but ASCII words and punctuation, and what it drops is in no share.");
}

// An adopted vocabulary has a choice only of how many IDs to add.
function showSizes(sizes, notes) {
  if (sizes.length || notes.length) showNotes("size-curve", notes);
  byId("size-method").hidden = sizes.length < 2;
  if (sizes.length < 2) return;
  const first = figures.original_ids, points = sizes.map(point => [point.vocab_size - first, point.bytes_per_id]);
  if (first) byId("size-curve").querySelector("h2").textContent = "Bytes per ID by added IDs";
  lineChart(byId("sizes"), {
    name: byId("size-curve").querySelector("h2").textContent, points, startAt: figures.vocab_size - first,
    xAxis: linearAxis(points.at(-1)[0]), yAxis: linearAxis(Math.max(...points.map(([, ratio]) => ratio))),
    describe: (size, ratio) => `${whole(size)} ${first ? "added " : ""}IDs give ${ratio.toFixed(2)} bytes per ID.`,
  });
}

function showComparison({ folders, total }, notes) {
  showNotes("comparison", notes);
  const rows = (folders.length > 1 ? [...folders, total] : [total]).flatMap(({ folder, spending }) => spending.map(each => [
    ...[folder, each.tokenizer].map(visible),
    ...[each.vocab_size, each.ids, each.unknown_ids].map(whole),
    ...[each.bytes_per_id, each.ids_per_word].map(ratio => ratio?.toFixed(3) ?? ""),
  ]));
  fillTable(byId("rivals"), 2, ["Folder", "Tokenizer", "Size", "IDs", "Unknown", "Bytes per ID", "IDs per word"], rows);
}

function showFinding({ kind, meaning, prevented_by: flag, total, examples, uses }) {
  const advice = flag ? element("span", "note", " To get fewer, use ", element("code", "", flag), ".") : "";
  const which = kind === "rare" ? `${examples.length} rarest` : `first ${examples.length}`;
  byId("audit").append(element("p", "", `${meaning}: ${whole(total)}${total > examples.length ? `, the ${which} shown` : ""}.`, advice));
  if (!total) return;
  const group = element("div", "results");
  Object.assign(group, { role: "toolbar", ariaLabel: meaning });
  byId("audit").append(group);
  const counted = (id, at) => element("span", "", token(id), uses[at] ? element("span", "note", `×${whole(uses[at])}`) : "");
  fillGroup(group, ...examples.map(counted));
}

function showAudit({ audit, notes, too_little_text: tooLittle }) {
  showNotes("audit", notes.audit);
  audit.filter(({ kind }) => !tooLittle || kind === "unreachable" || kind === "personal").forEach(showFinding);
}

function showCorpus(corpus) {
  const { documents, bytes, ids, sample } = corpus;
  byId("corpus").hidden = false;
  byId("corpus-summary").textContent = `${whole(documents)} document${documents === 1 ? "" : "s"} of ${whole(bytes)} bytes became ${whole(ids)} IDs.`;
  showShares(corpus);
  fillGroup(byId("sample"), inReadingOrder("", sample));
  showUnknown(corpus);
  if (corpus.savings.length) showSavings(corpus.savings, corpus.notes.savings);
  showSizes(corpus.sizes, corpus.notes.sizes);
  if (corpus.comparison) showComparison(corpus.comparison, corpus.notes.comparison);
  showAudit(corpus);
}

function showWhoseCounts() {
  byId("counts").hidden = false;
  byId("counts").textContent = `The counts behind the curves and lineages are those of version ${figures.counts_version}, `
    + `not of version ${figures.version}. A store keeps one running total of all the text that it has counted.`;
}

function showCurves(curve) {
  if (!curve.length) {
    byId("curves").replaceChildren(element("p", "note", "There are no counts here, so there are no frequency curves."));
    return;
  }
  const coverage = curve.map(point => [point.vocab_size, point.coverage]);
  const ranks = curve.map(point => [point.rank, point.frequency]);
  // Coverage is of a vocabulary built from nothing.
  if (figures.original_ids) byId("coverage-curve").hidden = true;
  else lineChart(byId("coverage"), {
    name: "Coverage by vocabulary size", points: coverage, yAxis: shareAxis, startAt: figures.vocab_size,
    describe: (size, share) => `${whole(size)} IDs cover ${percent(share)}.`,
  });
  lineChart(byId("ranks"), {
    name: "Frequency by rank", points: ranks, yAxis: logAxis(1, ranks[0][1]), startAt: Math.max(figures.ids_by_stage[2], 1),
    describe: (rank, count) => `Rank ${whole(rank)} was seen ${whole(count)}×.`,
  });
  byId("whole-units").hidden = figures.stages === 2 && !fixedStrings;
}

function showVersions() {
  const rows = figures.versions.map(({ version, name, vocab_size: size, added_by_stage: added, retired }) => [
    versionName({ version, name }),
    whole(size),
    ...added.map(count => (count ? `+${whole(count)}` : "")),
    ...(figures.retired ? [retired ? whole(retired) : ""] : []),
    bar(byStage(added), figures.vocab_size),
  ]);
  fillTable(byId("versions"), 1, ["Version", "IDs", ...STAGES, ...(figures.retired ? ["Retired"] : []), ""], rows);
}

byId("title").textContent = title;
document.title = `${title}: tokstage report`;
byId("identity").textContent =
  `Version ${figures.version}, ${figures.profile}, ${figures.stages} stages, fingerprint ${figures.fingerprint}`;
showTotals();
showLegend();
if (figures.corpus) showCorpus(figures.corpus);
if (figures.version > 1) showChanges();
if (countsAreLater) showWhoseCounts();
showCurves(figures.curve);
showVersions();
byId("search").addEventListener("input", search);
byId("lineage").addEventListener("keydown", event => event.key === "Escape" && (opener?.isConnected ? opener : byId("search")).focus());
search();
