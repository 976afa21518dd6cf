// Every page works without this. It adds updates, keys, and a way to cancel a query.
const main = () => document.querySelector("main");

// A reload would cancel the link that was just followed.
let leaving = false;
addEventListener("beforeunload", () => (leaving = true));
addEventListener("pageshow", () => (leaving = false));

async function update() {
  const waiting = main().hasAttribute("data-reload");
  const live = main().hasAttribute("data-live");
  try {
    if (!document.hidden || waiting) {
      const response = await fetch(waiting || live ? location.href : "/alive");
      document.getElementById("stopped").hidden = response.status !== 403;
      if (waiting && response.status !== 202 && !leaving) return location.reload();
      if (live && response.status === 200) replaceMain(await response.text());
    }
  } catch {
    document.getElementById("stopped").hidden = false;
  }
  setTimeout(update, waiting ? 200 : 2000);
}

function replaceMain(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html").querySelector("main");
  if (fresh.isEqualNode(main()) || !getSelection().isCollapsed) return;
  const stops = (root) => [...root.querySelectorAll("a, .scroll")];
  const before = stops(main()).map((stop) => [stop === document.activeElement, stop.scrollLeft]);
  main().replaceWith(fresh);
  stops(fresh).forEach((stop, place) => {
    const [focused, left] = before[place] ?? [false, 0];
    stop.scrollLeft = left;
    if (focused) stop.focus({ preventScroll: true });
  });
}

setTimeout(update, main().hasAttribute("data-reload") ? 0 : 2000);

addEventListener("keydown", (event) => {
  if (event.target.matches("textarea, input, select")) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form.requestSubmit();
  } else if (!(event.ctrlKey || event.metaKey || event.altKey)) {
    const relation = { j: "next", k: "prev", u: "up" }[event.key];
    document.querySelector(`a[rel="${relation}"]`)?.click();
  }
});

for (const mark of document.querySelectorAll("pre mark:first-of-type")) {
  mark.parentElement.scrollTop = mark.offsetTop - mark.parentElement.offsetTop - 40;
}

// Empty fields stay out of the address.
addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
  if (!formData.has("field")) formData.delete("test");
  if (!formData.has("text")) formData.delete("within");
});

const cancel = document.getElementById("cancel");
if (cancel) {
  const outcome = document.getElementById("outcome");
  let running;
  const show = (text, busy) => ([outcome.textContent, cancel.hidden] = [text, !busy]);
  // The server ends a query when its connection closes.
  cancel.onclick = () => running.abort();
  cancel.form.onsubmit = async (event) => {
    event.preventDefault();
    running?.abort();
    const own = (running = new AbortController());
    const address = "/sql?" + new URLSearchParams(new FormData(cancel.form));
    show("Running…", true);
    try {
      const html = await (await fetch(address, { signal: own.signal })).text();
      const fresh = new DOMParser().parseFromString(html, "text/html");
      history.pushState(null, "", address);
      for (const id of ["error", "rows", "download", "outcome"]) {
        document.getElementById(id).replaceChildren(...fresh.getElementById(id).childNodes);
      }
      cancel.hidden = true;
    } catch {
      if (own === running) show(own.signal.aborted ? "Cancelled." : "The viewer did not answer.");
    }
  };
  addEventListener("popstate", () => location.reload());
}
