"use strict";
// How the keyboard moves through a row of tokens or of a chart's points.

// Calls `go` with the index that the key leads to from `at`. Other keys are left to the browser.
function stepByKey(event, at, length, go, direction = "ltr") {
  const right = direction === "rtl" ? -1 : 1;
  const steps = {
    ArrowRight: right, ArrowLeft: -right, ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, Home: -length, End: length,
  };
  if (!(event.key in steps) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  go(Math.min(Math.max(at + steps[event.key], 0), length - 1));
}
