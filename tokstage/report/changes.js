// What each version added and retired, and how many IDs this one saves.

const LISTED_AT_ONCE = 100;

// Fills a group a part at a time, since a version can add a hundred thousand tokens.
function fillInParts(box, heading, items, draw) {
  const [note, group, more] = box.children;
  let shown = 0;
  more.onclick = () => {
    const from = shown;
    shown = Math.min(2 * shown || LISTED_AT_ONCE, items.length);
    note.textContent = heading + (shown < items.length ? ` The first ${whole(shown)} are shown.` : "");
    fillGroup(group, ...items.slice(0, shown).map(draw));
    more.hidden = shown === items.length;
    if (from) group.children[from].querySelector(".token").focus();
  };
  more.onclick();
  box.hidden = !items.length;
}

function showChangesOf(version) {
  const [before, own] = [version - 2, version - 1].map(at => figures.versions[at].vocab_size);
  const added = Array.from({ length: own - before }, (_, at) => before + at);
  const retired = Object.keys(retiredIn).map(Number).filter(id => retiredIn[id] === version);
  const withOldIds = id => element("div", "change", token(id), element("span", "note", "was"), inReadingOrder("", oldIds[id]));
  fillInParts(byId("added"), `Added: ${whole(added.length)}, each with how version ${version - 1} wrote it.`, added, withOldIds);
  fillInParts(byId("retired"), `Retired: ${whole(retired.length)}.`, retired, id => element("span", "", token(id)));
}

function showChanges() {
  const choice = byId("changed-in");
  choice.append(...figures.versions.slice(1).map(each => new Option(versionName(each), each.version)));
  choice.value = figures.version;
  choice.addEventListener("change", () => showChangesOf(Number(choice.value)));
  byId("changes").hidden = false;
  showChangesOf(figures.version);
}

function showSavings(savings, notes) {
  showNotes("saved", notes);
  const rows = savings.map(({ folder, version, ids_then: then, ids_now: now, saved_share: share }) =>
    [visible(folder), `Version ${versionName(figures.versions[version - 1])}`, whole(then), whole(now), percent(share)]);
  fillTable(byId("savings"), 2, ["Folder", "Compared with", "IDs then", "IDs now", "Saved"], rows);
}
