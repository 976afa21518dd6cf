// Every page works without this. It adds updates, local times, values on hover, keys and Cancel.
const byId = (id) => document.getElementById(id);
const token = new URL(location).searchParams.get("token");
localStorage.setItem("token", token);

function timeText(seconds, span) {
  const day = { day: "numeric", month: "short" };
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const second = { second: "2-digit" };
  let form = { ...day, ...clock, ...second, timeZoneName: "short" };
  if (span) form = span > 43200 ? { ...day, ...clock } : span > 150 ? clock : { ...clock, ...second };
  return new Date(1000 * seconds).toLocaleString([], form);
}

function parse(html) {
  return localised(new DOMParser().parseFromString(html, "text/html"));
}

function localised(root) {
  for (const node of root.querySelectorAll("[data-time]")) {
    node.textContent = timeText(node.dataset.time, node.dataset.span);
  }
  return root;
}

// Only what differs is changed, so selected text, focus, scrolling and typing all stay.
function morph(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.nodeValue = fresh.nodeValue);
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    value === null ? node.removeAttribute(name) : node.setAttribute(name, value);
  }
  const kind = (one) => [one.nodeName, one.id, one.classList?.[0], one.nodeName === "OPTION" && one.value] + "";
  const spare = new Map();
  for (const old of [...node.childNodes].reverse()) {
    (spare.get(kind(old)) ?? spare.set(kind(old), []).get(kind(old))).push(old);
  }
  const pairs = [...fresh.childNodes].map((child) => [spare.get(kind(child))?.pop(), child]);
  for (const old of [...spare.values()].flat()) old.remove();
  let next = node.firstChild;
  for (const [old, child] of pairs) {
    if (old) morph(old, child);
    // Moving an element would drop its selection, so the text in its way moves instead.
    while (old?.nodeType === Node.ELEMENT_NODE && next?.nodeType === Node.TEXT_NODE) next = next.nextSibling;
    if (old && old === next) next = next.nextSibling;
    else node.insertBefore(old ?? child, next);
  }
}

function showPlace() {
  byId(decodeURIComponent(location.hash.slice(1)))?.scrollIntoView({ block: "center" });
  for (const mark of document.querySelectorAll("pre mark:first-of-type")) {
    mark.parentElement.scrollTop = mark.offsetTop - mark.parentElement.offsetTop - 40;
  }
}

let checkedAt = Date.now();

async function update() {
  const { renew, version, waiting } = byId("page").dataset;
  try {
    const response = await fetch(renew === "never" ? `/alive?token=${token}` : location.href, {
      headers: renew === "on-change" ? { "If-None-Match": version } : {},
      signal: AbortSignal.timeout(10000),
    });
    // A viewer that was started anew has another token, which a reload finds if any tab has it.
    if (response.status === 403 && localStorage.getItem("token") !== token) location.reload();
    if (![204, 304].includes(response.status)) {
      const fresh = parse(await response.text());
      // The report is a document of its own.
      if (response.ok && !fresh.getElementById("page")) return location.reload();
      document.title = fresh.title;
      morph(byId("page"), fresh.getElementById("page"));
      if (waiting !== undefined && response.status !== 202) arrived();
    }
    checkedAt = Date.now();
    byId("stopped").hidden = true;
  } catch {
    byId("stopped").querySelector("time").textContent = timeText(checkedAt / 1000);
    byId("stopped").hidden = false;
  }
  later();
}

function later() {
  const isSoon = byId("page").dataset.renew === "soon" && byId("stopped").hidden;
  // A hidden tab costs the store nothing, and catches up when it is shown.
  const go = () => (document.hidden && !isSoon ? setTimeout(go, 200) : update());
  setTimeout(go, isSoon ? 250 : 2000);
}

addEventListener("keydown", (event) => {
  if (event.target.matches("textarea, input, select")) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form.requestSubmit();
  } else if (!(event.ctrlKey || event.metaKey || event.altKey)) {
    const relation = { j: "next", k: "prev", u: "up" }[event.key];
    document.querySelector(`a[rel="${relation}"]`)?.click();
  }
});

// A click shows a long text at its whole height.
addEventListener("click", ({ target }) => target.closest("pre")?.setAttribute("open", ""));

// A chart gives its values under the pointer, and its legend picks out one line.
addEventListener("pointermove", ({ target, clientX, clientY }) => {
  const readout = byId("readout");
  const plots = target.closest?.(".plots");
  const entries = [...(plots?.querySelectorAll(".legend li") ?? [])];
  const picked = entries.indexOf(target.closest?.("li"));
  for (const line of document.querySelectorAll(".chart path")) {
    const place = [...line.parentNode.querySelectorAll("path")].indexOf(line);
    line.classList.toggle("faint", picked >= 0 && plots.contains(line) && place !== picked);
  }
  readout.hidden = target.dataset?.values === undefined;
  if (readout.hidden) return;
  const heading = document.createElement("strong");
  heading.textContent = target.dataset.label ?? timeText(target.dataset.at);
  const list = plots.querySelector(".legend").cloneNode(true);
  target.dataset.values.split("|").forEach((value, place) => {
    list.children[place].hidden = !value;
    list.children[place].append(Object.assign(document.createElement("b"), { textContent: value }));
  });
  readout.replaceChildren(heading, list);
  const { offsetWidth: width, offsetHeight: height } = readout;
  readout.style.left = `${clientX + width + 30 < innerWidth ? clientX + 14 : Math.max(clientX - width - 14, 0)}px`;
  readout.style.top = `${Math.max(Math.min(clientY + 14, innerHeight - height - 8), 0)}px`;
});

// Empty fields stay out of the address.
addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
  if (!formData.has("field") && !formData.has("value")) formData.delete("test");
  if (!formData.has("text")) formData.delete("within");
});

// The server ends a query when its connection closes.
let running;

async function runQuery() {
  running?.abort();
  const own = (running = new AbortController());
  const show = (text, busy) => ([byId("outcome").textContent, byId("cancel").hidden] = [text, !busy]);
  const parts = ["error", "rows", "download", "outcome"];
  for (const id of parts) byId(id).replaceChildren();
  show("Running…", true);
  try {
    const fresh = parse(await (await fetch(location.href, { signal: own.signal })).text());
    for (const id of parts) byId(id).replaceChildren(...fresh.getElementById(id).childNodes);
    byId("cancel").hidden = true;
  } catch {
    if (own === running) show(own.signal.aborted ? "Cancelled." : "The viewer did not answer.");
  }
}

function arrived() {
  showPlace();
  const editor = byId("editor");
  if (!editor) return;
  byId("cancel").onclick = () => running.abort();
  editor.onsubmit = (event) => {
    event.preventDefault();
    history.pushState(null, "", "/sql?" + new URLSearchParams(new FormData(editor)));
    runQuery();
  };
  onpopstate = () => {
    editor.q.value = new URL(location).searchParams.get("q") ?? "";
    runQuery();
  };
  if (editor.hasAttribute("data-deferred")) runQuery();
}

localised(document);
arrived();
later();
