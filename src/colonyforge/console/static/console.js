// The server renders every page. This adds what needs no round trip, and keeps a run fresh.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const one = (selector, within = document) => within.querySelector(selector);
const changed = (field) => field.dispatchEvent(new Event("input", { bubbles: true }));
const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

function on(type, selector, act) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) act(target, event);
  });
}

const times = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function prepare() {
  for (const time of all("time")) {
    time.title = time.dateTime;
    time.textContent = times.format(new Date(time.dateTime));
  }
  all("[data-sentence]").slice(0, 1).forEach(highlight);
  (one("[aria-invalid]") ?? one(".notice[role=alert]") ?? one("[data-focus]"))?.focus();
}

// Forms

let rows = Date.now();
on("click", "[data-add]", (button) => {
  const template = button.previousElementSibling;
  const row = template.innerHTML.replaceAll(template.dataset.mark, rows++);
  template.insertAdjacentHTML("beforebegin", row);
  one("textarea, select, input:not([type=hidden])", template.previousElementSibling)?.focus();
});

on("click", "[data-remove]", (button) => {
  const list = button.closest("fieldset");
  button.closest(".row").remove();
  one(":scope > [data-add]", list).focus();
  changed(list);
});

on("keydown", "textarea.line", (field, event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  one("button:not([type=button])", field.form)?.click();
});

on("submit", "form[method=post]", (_, event) => event.submitter?.setAttribute("aria-busy", "true"));
addEventListener("pageshow", () => all("[aria-busy]").forEach((b) => b.removeAttribute("aria-busy")));

let edits = 0;
on("input", "form.with-code", async (form) => {
  const edit = ++edits;
  await pause(300);
  if (edit !== edits) return;
  const body = new FormData();
  for (const [name, value] of new FormData(form)) {
    if (typeof value === "string") body.append(name, value);
    else if (value.name) body.append(name, new Blob(), value.name);
  }
  const answer = await fetch(`${form.getAttribute("action")}/code`, { method: "POST", body });
  const code = await answer.text();
  if (answer.ok && edit === edits) one("[data-code]").innerHTML = code;
});

on("click", "[data-copy]", async (button) => {
  const code = one("pre", button.closest(".snippet"));
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code); // plain HTTP has no clipboard
    button.textContent = "Selected";
  }
  await pause(1500);
  button.textContent = "Copy";
});

// A browser empties file fields on a new page, so a form with files is sent from this one.

const withFiles = (form) => all("[type=file]", form).filter((field) => field.files.length);

on("input", "[type=file]", (field) => (field.nextElementSibling.hidden = !field.files.length));
on("click", "[data-unchoose]", (button) => {
  const field = button.previousElementSibling;
  field.value = "";
  field.focus();
  changed(field);
});

on("submit", "form", async (form, event) => {
  if (!withFiles(form).length) return;
  event.preventDefault();
  const body = new FormData(form, event.submitter);
  const answer = await fetch(form.getAttribute("action"), { method: "POST", body }).catch(() => null);
  if (answer?.redirected) return location.assign(answer.url);
  const page = new DOMParser().parseFromString((await answer?.text()) ?? "", "text/html");
  event.submitter?.removeAttribute("aria-busy");
  if (one("main form[enctype]", page)) {
    one("main").replaceWith(one("main", page));
    for (const earlier of withFiles(form)) {
      const field = document.getElementById(earlier.id);
      if (field?.type !== "file") continue;
      field.files = earlier.files;
      changed(field);
    }
  } else {
    all(".notice[role=alert]").forEach((notice) => notice.remove());
    one("main").insertAdjacentHTML("afterbegin", '<p class="notice bad" role="alert" tabindex="-1">');
    const lost = "It could not be sent. Choose the files again if they have changed, or try later.";
    one("[role=alert]").textContent = one("[role=alert] p, p[role=alert]", page)?.textContent ?? lost;
  }
  one("[data-unless-kept]")?.remove();
  prepare();
});

// A summary's sentences and their sources

function highlight(sentence) {
  all(".chosen").forEach((each) => each.classList.remove("chosen"));
  const cited = all(`[data-cited~="${sentence.dataset.sentence}"]`);
  [sentence, ...cited].forEach((each) => each.classList.add("chosen"));
  const pane = one(".source-text");
  if (cited.length) pane.scrollTop = cited[0].offsetTop - pane.clientHeight / 3;
}
on("focusin", "[data-sentence]", highlight);
on("click", "[data-sentence]", (sentence, event) => {
  event.preventDefault();
  highlight(sentence);
  one(".source-text")?.scrollIntoView({ block: "nearest" });
});

prepare();

// A graph that is too large opens on the record that it is about.
for (const node of all(".graph .self")) {
  const pane = node.closest(".graph");
  const [inner, outer] = [node, pane].map((each) => each.getBoundingClientRect());
  pane.scrollBy(inner.x - outer.x - (outer.width - inner.width) / 2, inner.y - outer.y - outer.height / 2);
}

// What changes by itself

async function follow(part) {
  for (let asked = 0; ; asked++) {
    const working = ["queued", "running"].includes(part.dataset.was);
    await pause(Math.min(150 * 2 ** asked, working ? 1000 : 3000));
    if (document.hidden) continue;
    const answer = await fetch(`${part.dataset.live}/live`).catch(() => null);
    if (answer?.status === 401) return location.reload();
    if (!answer?.ok) continue;
    const fresh = document.createElement("template");
    fresh.innerHTML = await answer.text();
    const status = one("[data-status]", fresh.content).dataset.status;
    if (status !== part.dataset.was) return location.replace(part.dataset.live);
    if (!working || part.contains(one("a:focus"))) continue;
    const [steps, focused] = [one("details", part), one("summary:focus", part)];
    one("details", fresh.content).open = steps.open;
    part.replaceChildren(fresh.content);
    if (focused) one("summary", part).focus();
  }
}
all("[data-live]").forEach(follow);

all("[data-indexing]").forEach(async (bar) => {
  while (bar.value < 1) {
    await pause(1000);
    const answer = await fetch("/search-index").catch(() => null);
    if (answer) bar.value = answer.ok ? (await answer.json()).ready : 1;
  }
  location.reload();
});

all("[data-count]").forEach(async (badge) => {
  const show = (text) => Object.assign(badge, { textContent: text, hidden: !text });
  show(sessionStorage.waiting); // so that the menu does not jump on every page
  const answer = await fetch("/inbox/count").catch(() => null);
  if (!answer?.ok) return;
  const { count, more } = await answer.json();
  show((sessionStorage.waiting = `${count || ""}${more ? "+" : ""}`));
});
