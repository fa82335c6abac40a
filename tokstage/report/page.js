// Fills the page. Text from the corpus only ever enters it as text nodes.

const byId = id => document.getElementById(id);
const { title, figures, kindNames, kindStages, kinds, texts, recipes, frequencies, fixedStrings } =
  JSON.parse(byId("data").textContent);
const STAGES = ["Specials", "Stage 1", "Stage 2", "Stage 3"], WORD_BOUND = 4, MOST_RESULTS = 60;
const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
const whole = number => number.toLocaleString("en");
const percent = share => `${(share * 100).toFixed(1)}%`;
const kindOf = id => kindNames[kinds[id]];
const stageOf = id => kindStages[kinds[id]];
const startsWord = id => !fixedStrings && (recipes[id] ? startsWord(recipes[id][0]) : id === WORD_BOUND || kindOf(id) === "word");
const charIds = new Map();
texts.forEach((text, id) => kindOf(id) === "char" && charIds.set(text, id));

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function visible(text) {
  const escaped = found => ESCAPES[found] ?? `\\u{${found.codePointAt(0).toString(16)}}`;
  return text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, escaped).replace(/^ +| +$/g, run => "␣".repeat(run.length));
}

function token(id) {
  const label = id === WORD_BOUND && !fixedStrings ? "▁" : (startsWord(id) ? "▁" : "") + visible(texts[id]);
  const button = element("button", `token stage-${stageOf(id)}`, label);
  button.title = `${kindOf(id)} ${id}`;
  button.addEventListener("click", () => {
    showLineage(id);
    byId("lineage").scrollIntoView({ block: "nearest" });
  });
  return button;
}

function tree(id) {
  const version = figures.versions.find(each => id < each.vocab_size).version;
  const seen = frequencies[id] === null ? "" : `, seen ${whole(frequencies[id])}×`;
  const item = element("li", "", token(id), element("span", "note", `${kindOf(id)} ${id}, version ${version}${seen}`));
  if (recipes[id]) item.append(element("ul", "", ...recipes[id].map(tree)));
  if (stageOf(id) === 2) {
    const letters = [...texts[id]].map(letter => element("li", "", token(charIds.get(letter))));
    item.append(element("ul", "letters", ...letters));
  }
  return item;
}

function showLineage(id) {
  byId("lineage").replaceChildren(element("ul", "", tree(id)));
}

let folded;
// Exact matches first, then tokens that begin with the query, then those that hold it.
function matching(query) {
  const wanted = query.toLowerCase(), groups = [[], [], []];
  const asId = /^#\d+$/.test(query) ? Number(query.slice(1)) : -1;
  folded ??= texts.map(text => text.toLowerCase());
  folded.forEach((text, id) => {
    const at = text.indexOf(wanted);
    if (id === asId || texts[id] === query) groups[0].push(id);
    else if (at >= 0 && (query || stageOf(id) === figures.stages)) groups[at ? 2 : 1].push(id);
  });
  return groups.flat();
}

function search() {
  const query = byId("search").value, found = matching(query);
  const shown = found.length > MOST_RESULTS ? `, the first ${MOST_RESULTS} shown` : "";
  byId("matches").textContent = `${whole(found.length)} ${query ? "found" : `in Stage ${figures.stages}`}${shown}`;
  byId("results").replaceChildren(...found.slice(0, MOST_RESULTS).map(token));
  if (found.length) showLineage(found[0]);
  else byId("lineage").replaceChildren();
}

function bar(amounts, total) {
  const parts = amounts.map((amount, stage) => {
    const part = element("div", `stage-${stage}`);
    part.style.width = percent(amount / total);
    return part;
  });
  return element("div", "bar", ...parts.filter((_, stage) => amounts[stage]));
}

const swatch = stage => element("span", `swatch stage-${stage}`);

function showTotals() {
  const card = (value, ...label) => element("div", "", element("span", "note", ...label), element("strong", "", value));
  const stages = figures.ids_by_stage.slice(0, figures.stages + 1);
  byId("totals").append(
    card(whole(figures.vocab_size), "IDs"),
    ...stages.map((count, stage) => card(whole(count), swatch(stage), STAGES[stage])),
    ...(figures.corpus ? [card(figures.corpus.bytes_per_id.toFixed(2), "Bytes per ID")] : []));
}

function showCorpus({ documents, bytes, ids, share_by_stage: shares, unknown_characters, sample }) {
  byId("corpus").hidden = false;
  byId("corpus-summary").textContent = `Documents: ${whole(documents)}. ${whole(bytes)} bytes became ${whole(ids)} IDs.`;
  const legend = shares.map((share, stage) => element("span", "legend note", swatch(stage), `${STAGES[stage]} ${percent(share)}`));
  byId("shares").append(bar(shares, 1), ...legend.filter((_, stage) => shares[stage]));
  byId("sample").append(...sample.map(token));
  const unknown = Object.entries(unknown_characters).sort((a, b) => b[1] - a[1]);
  const named = unknown.slice(0, 30).map(([character, count]) => `${visible(character)} ×${whole(count)}`);
  const more = unknown.length > named.length ? ` and ${whole(unknown.length - named.length)} more` : "";
  byId("unknown").textContent = `Unknown characters: ${named.join(", ") || "none"}${more}.`;
}

function showCurves(curve) {
  if (!curve.length) {
    byId("curves").replaceChildren(element("p", "note", "There are no counts here, so there are no frequency curves."));
    return;
  }
  const coverage = curve.map(point => [point.vocab_size, point.coverage]);
  const ranks = curve.map(point => [point.rank, point.frequency]);
  byId("coverage").append(...lineChart(
    coverage, shareAxis, (size, share) => `${whole(size)} IDs cover ${percent(share)}.`, figures.vocab_size));
  byId("ranks").append(...lineChart(
    ranks, logAxis(1, ranks[0][1]), (rank, count) => `Rank ${whole(rank)} was seen ${whole(count)}×.`,
    Math.max(figures.ids_by_stage[2], 1)));
}

function showVersions() {
  const row = (tag, cells) => element("tr", "", ...cells.map(cell => element(tag, "", cell)));
  byId("versions").append(row("th", ["Version", "IDs", ...STAGES, ""]));
  for (const { version, name, vocab_size: size, added_by_stage: added } of figures.versions) {
    const label = name ? `${version} (${visible(name)})` : `${version}`;
    const cells = added.map(count => (count ? `+${whole(count)}` : ""));
    byId("versions").append(row("td", [label, whole(size), ...cells, bar(added, figures.vocab_size)]));
  }
}

byId("title").textContent = title;
document.title = `${title}: tokstage report`;
byId("identity").textContent =
  `Version ${figures.version}, ${figures.profile}, ${figures.stages} stages, fingerprint ${figures.fingerprint}`;
showTotals();
if (figures.corpus) showCorpus(figures.corpus);
showCurves(figures.curve);
showVersions();
byId("search").addEventListener("input", search);
search();
