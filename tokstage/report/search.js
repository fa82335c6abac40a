// Finds tokens by their text, by the way the page writes them, or by ID.

const UNESCAPES = { "\\n": "\n", "\\r": "\r", "\\t": "\t", "\\\\": "\\", "␣": " ", "▁": " " };

function unescaped(query) {
  const character = (found, hex) => (hex ? String.fromCodePoint(parseInt(hex, 16)) : UNESCAPES[found]);
  return query.replace(/[␣▁]|\\[nrt\\]|\\u\{((?:10|[\da-fA-F])?[\da-fA-F]{1,4})\}/g, character);
}

let searchable;
const searchForms = (text, id) => ({ label: labelOf(id), folded: ((startsWord(id) ? " " : "") + text).toLowerCase() });

// From the best: the token as the page writes it, its very text, the ID of a bare number, the text in
// another case or after a space, tokens that begin with the query, and tokens that hold it.
function matching(query) {
  const [, hash, digits] = query.match(/^\s*(#?)\s*(\d[\d,]*)\s*$/) ?? [];
  const asId = Number(digits?.replaceAll(",", ""));
  const readings = [...new Set([query, unescaped(query)])].map(text => text.toLowerCase());
  const wanted = readings.flatMap(text => [text, ` ${text}`]);
  const tests = [
    id => hash && id === asId,
    id => searchable[id].label === query,
    id => texts[id] === query,
    id => id === asId,
    id => wanted.includes(searchable[id].folded),
    id => wanted.some(text => searchable[id].folded.startsWith(text)),
    id => readings.some(text => searchable[id].folded.includes(text)),
  ];
  searchable ??= texts.map(searchForms);
  const groups = tests.map(() => []);
  for (const id of texts.keys()) groups[tests.findIndex(test => test(id))]?.push(id);
  return groups.flat();
}

// Spaces around a query count, unless nothing is found with them.
function find(query) {
  for (const attempt of new Set([query, query.trimEnd(), query.trim()])) {
    const found = attempt ? matching(attempt) : [];
    if (found.length) return found;
  }
  return [];
}
