// All text goes in through textContent, so that no name or level can become markup.
const $ = (id) => document.getElementById(id);
const inputs = new Map();
let problem;
let latest = 0; // an answer to an earlier question is dropped

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function ask(path, body) {
  const headers = { "Content-Type": "application/json" };
  if ($("token").value) headers.Authorization = `Bearer ${$("token").value}`;
  const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(path, { headers, ...request });
  $("sign-in").hidden = response.status !== 401;
  if (response.ok) return response.json();
  if (response.status === 401) throw new Error($("token").value && "That token is wrong.");
  throw new Error((await response.json()).detail);
}

function reporting(action) {
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    $("error").hidden = true;
    try {
      await action(event);
    } catch (error) {
      Object.assign($("error"), { textContent: error.message, hidden: !error.message });
    }
  };
}

async function open() {
  problem = await ask("problem");
  $("target").textContent = `Approved when ${problem.target}`;
  $("fields").replaceChildren(...problem.fields.map(field));
  $("frozen").replaceChildren(
    ...[...problem.features, ...problem.actions].map(({ name, label }) =>
      element("label", {}, element("input", { type: "checkbox", value: name }), label),
    ),
  );
  if (problem.actions.length) $("frozen-title").textContent = "Cannot do this";
  $("desk").hidden = false;
}

function field({ name, label, unit, kind, levels, level_labels, default: usual }) {
  const type = kind === "number" ? "number" : "text";
  const input = element(levels.length ? "select" : "input", levels.length ? {} : { type, step: "any" });
  if (levels.length) {
    input.append(new Option("", ""), ...levels.map((v, i) => new Option(level_labels[i], JSON.stringify(v))));
  }
  if (usual !== null) input.placeholder = `${usual} if left empty`;
  inputs.set(name, input);
  return element("label", {}, element("span", {}, unit ? `${label} (${unit})` : label), input);
}

function read(input) {
  if (input.value === "") return null;
  if (input.tagName === "SELECT") return JSON.parse(input.value);
  return input.type === "number" ? input.valueAsNumber : input.value;
}

function write(input, value, label) {
  if (input.type === "number" && typeof value === "string") {
    throw new Error(`${label} is "${value}", which is not a number.`);
  }
  const text = value == null ? "" : input.tagName === "SELECT" ? JSON.stringify(value) : value;
  input.value = text;
  if (input.tagName === "SELECT" && input.value !== text) {
    input.append(new Option(`${value} (not in the training data)`, text, false, true));
  }
}

function fill(values) {
  forget();
  for (const box of $("frozen").querySelectorAll("input")) box.checked = false;
  for (const input of inputs.values()) input.value = "";
  for (const { name, label } of problem.fields) write(inputs.get(name), values[name], label);
}

function forget() {
  latest += 1;
  $("decision").hidden = true;
  $("hint").hidden = false;
  $("result").ariaBusy = "false";
}

async function decide() {
  const own = (latest += 1);
  const applicant = Object.fromEntries([...inputs].map(([name, input]) => [name, read(input)]));
  const freeze = [...$("frozen").querySelectorAll(":checked")].map((box) => box.value);
  $("result").ariaBusy = "true";
  try {
    const answer = await ask("explain", { applicant, freeze, n_plans: 3, ranges: true });
    if (own === latest) show(answer);
  } catch (error) {
    if (own === latest) forget();
    throw error;
  }
}

const figure = (value) => value.toLocaleString("en", { maximumSignificantDigits: 4 });

function show({ status, score, message, reasons, plans }) {
  const approved = status === "already_met";
  $("verdict").textContent = approved ? "Approved" : status === "invalid" ? "Cannot be scored" : "Denied";
  $("verdict").classList.toggle("approved", approved);
  $("score").textContent = score === null ? "" : `Score ${figure(score)}`;
  $("message").textContent = message;
  $("denied").hidden = approved || status === "invalid";
  $("reasons").replaceChildren(...reasons.map((item) => reason(item, reasons[0].shortfall)));
  $("plans").replaceChildren(...plans.map((item, i) => (item.outline ? course(item, status) : plan(item, i, status))));
  $("hint").hidden = true;
  $("decision").hidden = false;
  $("result").ariaBusy = "false";
}

function reason({ text, shortfall, can_change }, largest) {
  const bar = element("meter", { max: largest, value: shortfall, title: `Shortfall ${figure(shortfall)}` });
  return element("li", {}, text, can_change ? "" : element("small", {}, "no change helps"), bar);
}

function plan({ cost, score, steps, follows }, place, status) {
  const proved = place === 0 && status === "optimal" ? ", proved cheapest" : "";
  const facts = element("small", {}, `score ${figure(score)}, cost ${cost.toFixed(2)}${proved}`);
  return element(
    "div",
    { className: "plan" },
    element("h3", {}, `Plan ${place + 1}`, facts),
    element("ol", {}, ...steps.map((step) => element("li", {}, step.text))),
    ...follows.map((text) => element("p", {}, element("small", {}, text))),
  );
}

// A plan with actions has the words of the letter, so that both tell the same.
function course({ expected_cost, outlook, outline, follows }, status) {
  const proved = status === "optimal" ? ", proved least" : "";
  const facts = element("small", {}, `expected cost ${expected_cost.toFixed(2)}${proved}`);
  const step = ({ text, notes }) => element("li", {}, text, element("p", { className: "notes" }, notes.join(" ")));
  return element(
    "div",
    { className: "plan" },
    element("h3", {}, "Plan", facts),
    element("p", { className: "outlook" }, outlook.join(" ")),
    element("ol", {}, ...outline.map(step)),
    ...follows.map((text) => element("p", {}, element("small", {}, text))),
  );
}

async function paste() {
  const text = $("paste").value;
  if (!text.trim()) return;
  forget();
  fill(await ask("parse", { text }));
  $("paste").value = "";
  await decide();
}

async function example() {
  fill(Object.fromEntries(problem.fields.map((item) => [item.name, item.example])));
  await decide();
}

$("sign-in").onsubmit = reporting(open);
$("applicant").onsubmit = reporting(decide);
$("fields").oninput = forget;
$("frozen").onchange = reporting(decide);
$("paste").oninput = reporting(paste);
$("example").onclick = reporting(example);
$("clear").onclick = reporting(() => fill({}));
reporting(open)();
