// The vocabulary: what each token is, how the page writes it, and which way it reads.

const {
  title, figures, kindNames, kindStages, kinds, texts, recipes, frequencies, fixedStrings, dropsText, unknownId, wordBoundId,
  eosId, retiredIn, oldIds,
} = JSON.parse(document.getElementById("data").textContent);
const hasBytes = kinds.includes(kindNames.indexOf("byte"));
const kindOf = id => kindNames[kinds[id]];
const stageOf = id => kindStages[kinds[id]];
const isMarker = id => kindOf(id) === "special" || kindOf(id) === "byte";
const isWordBound = id => id === wordBoundId && !fixedStrings;
const charIds = new Map();
texts.forEach((text, id) => kindOf(id) === "char" && charIds.set(text, id));

// Whether a space may be implied before it. A fixed string holds its own.
function startsWord(id) {
  if (fixedStrings) return false;
  return stageOf(id) === 3 ? startsWord(recipes[id][0]) : isWordBound(id) || kindOf(id) === "word";
}

const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\" };

// Escapes what cannot be seen, and what could be taken for one of the page's own marks.
function visible(text) {
  const escaped = found => ESCAPES[found] ?? `\\u{${found.codePointAt(0).toString(16)}}`;
  return text.replace(/(?! )[\p{C}\p{Z}▁␣\\]/gu, escaped).replace(/^ +| +$/g, run => "␣".repeat(run.length));
}

const labelOf = id => (isWordBound(id) ? "▁" : (startsWord(id) ? "▁" : "") + visible(texts[id]));

const RIGHT_TO_LEFT = /(?=\p{L})[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;

// "rtl" or "ltr", or null for a token that goes the way of its neighbours.
function directionOf(id) {
  if (isMarker(id)) return null;
  const first = texts[id].match(/\p{L}/u) ?? texts[id].match(/\p{N}/u);
  return first && (RIGHT_TO_LEFT.test(first[0]) ? "rtl" : "ltr");
}

function mainDirection(ids) {
  const count = direction => ids.filter(id => directionOf(id) === direction && /\p{L}/u.test(texts[id])).length;
  return count("rtl") > count("ltr") ? "rtl" : "ltr";
}

// Punctuation goes the way of the text on both sides of it, or else the way of the line.
function directionsIn(ids, ofLine) {
  const own = ids.map(directionOf);
  return own.map((direction, at) => {
    const before = own.slice(0, at).findLast(Boolean), after = own.slice(at).find(Boolean);
    return direction ?? (before && before === after ? before : ofLine);
  });
}
