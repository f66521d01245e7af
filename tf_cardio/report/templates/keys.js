// The keyboard in a case. A key presses the control that has it as `data-key`.

addEventListener("keydown", (event) => {
  const { target } = event, key = event.key.length === 1 ? event.key.toLowerCase().replace("=", "+") : event.key;
  const isTaken = event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || target.id === "comment" ||
    (key === " " && target.matches("button, select, [type=checkbox]")) || (key.startsWith("Arrow") && target.matches("select"));
  if (!current.entry || isTaken) return;
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[key];
  const places = $("flags").querySelectorAll("button");
  const control = [...$("case").querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === key);
  if (step && current.cine && !(target.id === "slice" && step[1])) current.cine.step(...step);
  else if (key === "f" && places.length) places[current.jumps++ % places.length].click();
  else if (control?.id === "comment") control.focus();
  else if (!control || (control.closest(".cine") && !current.cine)) return;
  // A key that is held down must not decide one case after another.
  else if (!(event.repeat && "once" in control.dataset)) control.click();
  event.preventDefault();
});

// Space plays the cine, so it must not press again what the mouse pressed last.
$("case").addEventListener("click", ({ target, detail }) => {
  if (detail && target.closest("button, [type=checkbox]")) $("name").focus({ preventScroll: true });
});
