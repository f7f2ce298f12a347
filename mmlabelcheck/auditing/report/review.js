// The list of suspects with its filters, and the viewer in which one is judged.
const byId = (id) => document.getElementById(id);
const cards = [...document.querySelectorAll('.suspect')];
const rowOf = (card) => review.rows[cards.indexOf(card)];
const viewer = byId('viewer');
let queue = []; // These cards were shown when the viewer was opened.
let current = null;
let isClose = false; // The viewer shows the suspect from near, and not its whole image.
let isUnsaved = false;

function tell(id, text) {
  Object.assign(byId(id), { textContent: text, hidden: false });
}

function refresh() {
  const allows = (id, ...values) => !byId(id).value || values.includes(byId(id).value);
  for (const card of cards) {
    const row = rowOf(card);
    const { verdict = '', correct_class: name, note } = findAnswer(row) || {};
    card.dataset.verdict = verdict;
    card.querySelector('.answer').textContent = [card.dataset[verdict], name, note].filter(Boolean).join(': ');
    const fits = allows('kind', row.kind) && allows('split', row.split) && allows('class', row.given, row.suggested);
    card.hidden = !fits || !(card.dataset.likely || byId('weaker').checked) || Boolean(verdict && byId('open').checked);
  }
  const count = (some) => some.filter((card) => card.dataset.verdict).length;
  byId('count').textContent = cards.filter((card) => !card.hidden).length + ' shown, ' + count(cards) + ' reviewed';
  const unsafe = 'This browser stores nothing for this page. Save the review before you close it.';
  if (!hasStorage) tell('alert', unsafe);
  if (!current) return;
  const place = queue.indexOf(current) + 1 + ' of ' + queue.length;
  byId('progress').textContent = place + ', ' + count(queue) + ' reviewed. ' + (hasStorage ? '' : unsafe);
  // The model's choice of a class may be wrong too, so the button names what it will enter.
  const choice = byId('correct').value && ': ' + byId('correct').value;
  viewer.querySelector('[data-verdict=wrong] span').textContent = current.dataset.wrong + choice;
  viewer.querySelector('[data-verdict=fine] span').textContent = current.dataset.fine;
  for (const button of viewer.querySelectorAll('button[data-verdict], button[data-view]')) {
    const { verdict, view } = button.dataset;
    button.setAttribute('aria-pressed', verdict ? verdict === current.dataset.verdict : view === viewer.dataset.view);
  }
}

function setWindow(numbers) {
  for (const svg of viewer.querySelectorAll('svg')) svg.setAttribute('viewBox', numbers.join(' '));
}

function resetWindow() {
  setWindow([isClose ? current.querySelector('svg').getAttribute('viewBox') : '0 0 ' + current.dataset.size]);
}

function show(card) {
  current = card;
  const row = rowOf(card);
  const earlier = findAnswer(row);
  byId('stage').replaceChildren(...card.cloneNode(true).children);
  byId('stage').querySelector('.answer').remove();
  byId('question').textContent = card.dataset.question;
  const offered = row.kind === 'misplaced' ? '' : row.suggested;
  byId('correct').value = earlier?.verdict === 'wrong' ? earlier.correct_class : offered;
  byId('note').value = earlier?.note || '';
  if (!viewer.open) viewer.showModal();
  viewer.focus();
  resetWindow();
  refresh();
}

function openViewer(card) {
  queue = cards.filter((one) => !one.hidden);
  const first = card || queue.find((one) => !one.dataset.verdict) || queue[0];
  if (first) show(first);
}

function move(steps) {
  const next = queue[queue.indexOf(current) + steps];
  if (next) show(next);
}

function record(cells) {
  answer(rowOf(current), cells);
  isUnsaved = true;
  refresh();
}

function judge(verdict) {
  record({ verdict, correct_class: verdict === 'wrong' ? byId('correct').value : '' });
  if (verdict) move(1);
}

function save() {
  const link = document.createElement('a');
  link.href = URL.createObjectURL(new Blob([spellReview()], { type: 'text/csv' }));
  link.download = 'reviewed.csv';
  link.click();
  isUnsaved = false;
}

async function load({ target }) {
  const [file] = target.files;
  try {
    const bytes = new Uint8Array(await file.arrayBuffer());
    const encoding = bytes[0] === 0xff ? 'utf-16le' : 'utf-8';
    const rows = parseReview(new TextDecoder(encoding, { fatal: true }).decode(bytes));
    for (const row of rows) {
      const same = review.rows.find((own) => isAt(own, row));
      if (same) answer(same, Object.fromEntries(ANSWERS.map((name) => [name, row[name]])));
      else keep(row);
    }
    tell('loaded', 'Loaded ' + rows.length + ' reviewed rows from ' + file.name + '.');
  } catch (error) {
    tell('loaded', file.name + ' cannot be loaded: ' + error.message + '. It has to be a CSV file in UTF-8.');
  }
  target.value = '';
  refresh();
}

const ACTIONS = {
  ArrowLeft: () => move(-1),
  ArrowRight: () => move(1),
  Escape: () => viewer.close(),
  w: () => judge('wrong'),
  f: () => judge('fine'),
  u: () => judge(''),
  c: () => byId('correct').focus(),
  n: () => byId('note').focus(),
  s: save,
  z: () => {
    isClose = !isClose;
    resetWindow();
  },
};
for (const { dataset } of viewer.querySelectorAll('button[data-view]')) {
  ACTIONS[dataset.key] = () => {
    viewer.dataset.view = dataset.view;
    refresh();
  };
}

// A class that is chosen with the keys is a verdict too.
function confirmField() {
  const isChosen = document.activeElement === byId('correct') && byId('correct').value;
  viewer.focus();
  if (isChosen) judge(isChosen === rowOf(current).given && rowOf(current).kind !== 'misplaced' ? 'fine' : 'wrong');
}

document.addEventListener('keydown', (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (!viewer.open) {
    if (key === 'Enter' && !target.matches('button, a, summary, select')) openViewer(target.closest('.suspect'));
    return;
  }
  const isTyping = target.matches('input, select');
  const action = isTyping ? { Enter: confirmField, Escape: () => viewer.focus() }[key] : ACTIONS[key.length === 1 ? key.toLowerCase() : key];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith('Arrow')) action(); // A key that is held judges only one.
});

function pointAt(event) {
  const svg = event.target.closest('svg');
  return new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
}

viewer.addEventListener('wheel', (event) => {
  if (!event.target.closest('svg')) return;
  event.preventDefault();
  const { x, y, width, height } = event.target.closest('svg').viewBox.baseVal;
  const [point, factor] = [pointAt(event), event.deltaY > 0 ? 1.25 : 0.8];
  setWindow([point.x + (x - point.x) * factor, point.y + (y - point.y) * factor, width * factor, height * factor]);
}, { passive: false });

viewer.addEventListener('pointermove', (event) => {
  const svg = event.target.closest('svg');
  if (!svg || !event.buttons) return;
  const [{ x, y, width, height }, scale] = [svg.viewBox.baseVal, svg.getScreenCTM().a];
  setWindow([x - event.movementX / scale, y - event.movementY / scale, width, height]);
});

viewer.addEventListener('click', ({ target }) => ACTIONS[target.closest('button')?.dataset.key]?.());
byId('note').addEventListener('input', ({ target }) => record({ note: target.value }));
byId('correct').addEventListener('change', ({ target }) => {
  if (current.dataset.verdict === 'wrong') record({ correct_class: target.value });
  refresh();
});
for (const card of cards) card.addEventListener('click', () => openViewer(card));
for (const id of ['class', 'kind', 'split', 'open', 'weaker']) byId(id).addEventListener('change', refresh);
byId('start').addEventListener('click', () => openViewer());
byId('save').addEventListener('click', save);
byId('choose').addEventListener('click', () => byId('load').click());
byId('load').addEventListener('change', load);
addEventListener('storage', () => {
  readStorage();
  refresh();
});
addEventListener('beforeunload', (event) => isUnsaved && !hasStorage && event.preventDefault());

// What the browser has stored is newer than the review with which the audit was run.
for (const row of review.rows.filter(isAnswered)) answered.set(makeKey(row), row);
readStorage();
refresh();
