// Keeps the verdicts: in the browser, where all tabs share them, and in a CSV file.
// A row has the cells of that file. A verdict belongs to its image and its place.
const ANSWERS = ['verdict', 'correct_class', 'note'];
const PREFIX = 'mmlabelcheck-review ';
const notText = new RegExp('^(?:' + review.notText + ')$', 'is');
const answered = new Map(); // Each key of the storage has its row.
let hasStorage = true;

const corners = (row) => [row.x1, row.y1, row.x2, row.y2].map(Number);
const isAnswered = (row) => ANSWERS.some((name) => row[name]);

function nameImage(image) {
  const [, folder, name] = image.match(/^(.*[\\/])?(.*)$/s);
  return (review.folders[folder || ''] || folder || '') + ' ' + name;
}

const makeKey = (row) => PREFIX + JSON.stringify([nameImage(row.image), row.given || row.kind, corners(row)]);

// This is the rule of ReviewRow.is_at.
function isAt(one, other) {
  if (one.image !== other.image || one.given !== other.given) return false;
  if (!one.given && one.kind !== other.kind) return false;
  const [a, b] = [corners(one), corners(other)];
  const area = (left, top, right, bottom) => Math.max(0, right - left + 1) * Math.max(0, bottom - top + 1);
  const shared = area(Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3]));
  const isExact = one.given && !one.fingerprint && !other.fingerprint;
  return shared / (area(...a) + area(...b) - shared) >= (isExact ? 0.85 : 0.5);
}

function findAnswer(row) {
  return answered.get(makeKey(row)) || [...answered.values()].find((other) => isAt(row, other));
}

// Each verdict is an item of its own, so that one tab never overwrites those of another.
function keep(row) {
  answered.set(makeKey(row), row);
  try {
    localStorage.setItem(makeKey(row), JSON.stringify(row));
  } catch {
    hasStorage = false;
  }
}

function answer(row, cells) {
  const earlier = findAnswer(row);
  if (earlier && makeKey(earlier) !== makeKey(row)) keep({ ...earlier, ...cells });
  const kept = Object.fromEntries(ANSWERS.map((name) => [name, earlier?.[name] || '']));
  keep({ ...row, ...kept, ...cells });
}

function readStorage() {
  const folders = new Map(Object.entries(review.folders).map(([folder, name]) => [name, folder]));
  try {
    localStorage.setItem(PREFIX, '');
    for (const key of Object.keys(localStorage).filter((key) => key.startsWith(PREFIX + '['))) {
      const [, folder, name] = JSON.parse(key.slice(PREFIX.length))[0].match(/^(\S*) (.*)$/s);
      const row = JSON.parse(localStorage.getItem(key));
      if (folders.has(folder)) answered.set(key, { ...row, image: folders.get(folder) + name });
    }
  } catch {
    hasStorage = false;
  }
}

// Returns every suspect of the audit, and then the verdicts on places that it no longer lists.
function listRows() {
  const byImage = new Map();
  for (const row of answered.values()) byImage.set(row.image, [...(byImage.get(row.image) || []), row]);
  const rest = new Set([...answered.values()].filter(isAnswered));
  const rows = review.rows.map((row) => {
    const found = (byImage.get(row.image) || []).filter((other) => isAt(row, other));
    const own = answered.get(makeKey(row)) || found[0];
    for (const other of found) if (other === own || other.verdict === own.verdict) rest.delete(other);
    return own || row;
  });
  return [...new Set([...rows, ...rest])];
}

function spellCell(name, value) {
  let text = String(value ?? '');
  if (review.texts.includes(name) && notText.test(text)) text = "'" + text;
  return /[",\r\n]/.test(text) ? '"' + text.replaceAll('"', '""') + '"' : text;
}

function spellReview() {
  const lines = listRows().map((row) => review.columns.map((name) => spellCell(name, row[name])));
  return '\ufeff' + [review.columns, ...lines].map((cells) => cells.join(',') + '\r\n').join('');
}

function parseTable(text, separator) {
  const cell = new RegExp('(?:"((?:[^"]|"")*)"|([^' + separator + '\\r\\n]*))(' + separator + '|\\r\\n?|\\n|$)', 'gy');
  const rows = [[]];
  for (const [, quoted, plain, end] of text.matchAll(cell)) {
    rows.at(-1).push((plain ?? quoted.replaceAll('""', '"')).trim());
    if (end !== separator) rows.push([]);
  }
  return rows;
}

// Returns the rows with an answer. A spreadsheet may have saved the file.
function parseReview(text) {
  const name = (title) => title.toLowerCase().replace(' ', '_');
  for (const separator of [',', ';', '\t']) {
    const table = parseTable(text, separator);
    const start = table.findIndex((cells) => ['image', 'x1', 'verdict'].every((one) => cells.map(name).includes(one)));
    if (start < 0) continue;
    const titles = table[start].map(name);
    const rows = table.slice(start + 1).map((cells) => {
      const entries = review.columns.map((column) => [column, readCell(column, cells[titles.indexOf(column)] || '')]);
      return Object.fromEntries(entries);
    });
    return rows.filter(isAnswered).map(requireSound);
  }
  throw new Error('it has no columns image, x1 and verdict');
}

function readCell(column, text) {
  if (/^(new_)?[xy][12]$/.test(column) && text) return Math.round(Number(text.replace(',', '.')));
  if (column === 'verdict' || column === 'kind') return text.toLowerCase();
  return text.startsWith("'") && notText.test(text.slice(1)) ? text.slice(1) : text;
}

function requireSound(row) {
  if (!['', 'wrong', 'fine'].includes(row.verdict)) throw new Error(row.image + ' has the verdict ' + row.verdict);
  if (corners(row).some(Number.isNaN)) throw new Error('the box of ' + row.image + ' has no numbers');
  return row;
}
