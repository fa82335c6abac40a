// Tokens as buttons, alone and in groups. Text from the corpus only ever enters the page as text nodes.

const DIRECTION_MARKS = { ltr: "\u200e", rtl: "\u200f" };

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// The colour of a token, which is that of its part of the share bar.
function colourOf(id) {
  if (id === unknownId && !hasBytes) return "unknown";
  if (kindOf(id) === "byte") return "byte";
  return `stage-${isWordBound(id) ? 1 : stageOf(id)}`;
}

// An escape reads from the left even within text that reads from the right.
function isolatingEscapes(label) {
  return label.split(/(\\[nrt\\]|\\u\{\w+\})/).map((part, at) => (at % 2 ? element("bdi", "", part) : part));
}

function token(id, direction = directionOf(id)) {
  const button = element("button", `token ${colourOf(id)}`, ...isolatingEscapes(labelOf(id)));
  button.title = `${kindOf(id)} ${id}${id in retiredIn ? " (retired)" : ""}`;
  button.classList.toggle("retired", id in retiredIn);
  button.dir = direction && !isMarker(id) ? direction : "ltr";
  button.tabIndex = -1;
  button.addEventListener("click", () => openLineage(id, button));
  return button;
}

// A button has no direction among its neighbours, so invisible marks lend it that of its text.
function inReadingOrder(className, ids) {
  const ofLine = mainDirection(ids), directions = directionsIn(ids, ofLine);
  const marked = (id, at) => {
    const mark = DIRECTION_MARKS[directions[at]];
    return [mark, token(id, directions[at]), mark];
  };
  const line = element("div", `line ${className}`, ...ids.flatMap(marked));
  line.dir = ofLine;
  return line;
}

// Fills a group of tokens, which is one stop for Tab. The arrow keys move within it.
function fillGroup(group, ...children) {
  const hadFocus = group.contains(document.activeElement);
  group.replaceChildren(...children);
  group.scrollTo(0, 0);
  const tokens = [...group.querySelectorAll(".token")];
  const stopAt = chosen => tokens.forEach(each => (each.tabIndex = each === chosen ? 0 : -1));
  tokens.forEach((each, at) => {
    each.addEventListener("focus", () => stopAt(each));
    each.addEventListener("keydown", event => {
      stepByKey(event, at, tokens.length, next => tokens[next].focus(), each.parentElement.dir);
    });
  });
  stopAt(tokens[0]);
  if (hadFocus) tokens[0]?.focus();
}
